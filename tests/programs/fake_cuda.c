/* Stands in for NVIDIA's libraries. */
#include <poll.h>
#include <unistd.h>

/* The driver spins while it waits. A runtime that is linked in statically calls it unseen. */
void spin_for_gpu(void)
{
    for (volatile int i = 0; i < 8000000; i++)
        ;
}

/* It sleeps instead where the program has asked for that. */
int sleep_for_gpu(void)
{
    return poll(NULL, 0, 10) == 0;
}

/* A copy to pageable memory waits for the kernels before it, asleep if the program asked for that. */
int cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height, int kind, void *stream)
{
    usleep(10000);
    /* These two come on the stack. */
    return kind == 7 && stream == (void *)8 ? 0 : 1;
}
