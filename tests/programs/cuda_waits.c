/* Rank 1 waits at every step, as the argument says. The driver is loaded late, as a static runtime loads it. */
#include "../../samples/sample.h"
#include <dlfcn.h>

int cudaMemcpy2DAsync(void *, size_t, const void *, size_t, size_t, size_t, int, void *) __attribute__((weak));

int main(int argc, char **argv)
{
    start(argc, argv);
    agree(compute(100));
    void (*in_driver)(void) = dlsym(dlopen("./libcuda.so.1", RTLD_NOW), argv[1]);
    for (int step = 0; step < 100; step++) {
        if (rank == 1 && in_driver)
            in_driver();
        else if (rank == 1 && !strcmp(argv[1], "nap"))
            usleep(10000);
        else if (rank == 1 && cudaMemcpy2DAsync(NULL, 2, NULL, 4, 5, 6, 7, (void *)8))
            MPI_Abort(MPI_COMM_WORLD, 1);
        agree(compute(2));
    }
    return MPI_Finalize();
}
