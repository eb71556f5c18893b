/* Rank 1 waits at every step: in the driver, or with an argument, in a copy. */
#include "../../samples/sample.h"

void spin_for_gpu(void);
int cudaMemcpy2DAsync(void *, size_t, const void *, size_t, size_t, size_t, int, void *);

int main(int argc, char **argv)
{
    start(argc, argv);
    for (int step = 0; step < 100; step++) {
        if (rank == 1 && argc > 1 && cudaMemcpy2DAsync(NULL, 2, NULL, 4, 5, 6, 7, (void *)8))
            MPI_Abort(MPI_COMM_WORLD, 1);
        if (rank == 1 && argc == 1)
            spin_for_gpu();
        agree(compute(2));
    }
    return MPI_Finalize();
}
