/* Stands in for NVIDIA's libraries. */
#include <unistd.h>

/* The driver spins while it waits. A runtime that is linked in statically calls it unseen. */
void spin_for_gpu(void)
{
    for (volatile int i = 0; i < 8000000; i++)
        ;
}

/* A copy to pageable memory waits for the kernels before it, asleep if the program asked for that. */
int cudaMemcpyAsync(void *to, const void *from, size_t bytes, int kind, void *stream)
{
    return usleep(10000);
}
