/* Rank 1 waits in the driver at every step. */
#include "../../samples/sample.h"

void spin_for_gpu(void);

int main(int argc, char **argv)
{
    start(argc, argv);
    for (int step = 0; step < 100; step++) {
        if (rank == 1)
            spin_for_gpu();
        agree(compute(2));
    }
    return MPI_Finalize();
}
