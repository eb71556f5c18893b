/* Rank 1 waits at every step: in the driver, or with an argument, in a copy. */
#include "../../samples/sample.h"

void spin_for_gpu(void);
int cudaMemcpyAsync(void *to, const void *from, size_t bytes, int kind, void *stream);

int main(int argc, char **argv)
{
    start(argc, argv);
    for (int step = 0; step < 100; step++) {
        if (rank == 1 && argc > 1)
            cudaMemcpyAsync(NULL, NULL, 0, 0, NULL);
        else if (rank == 1)
            spin_for_gpu();
        agree(compute(2));
    }
    return MPI_Finalize();
}
