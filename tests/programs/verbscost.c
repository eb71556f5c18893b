/* Nanoseconds for an empty poll, and for a registration with its release, on fake_verbs.c.
 * With one argument, it only registers once. `verbscost storm ROUNDS` only registers, 200 times a round. */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#undef ibv_reg_mr

static double now_ns(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e9 + t.tv_nsec;
}

int main(int argc, char **argv)
{
    const int polls = argc > 2 ? 1 : 50000000, registrations = argc > 2 ? 200 * atoi(argv[2]) : 200000;
    struct ibv_context *context = ibv_open_device(NULL);
    struct ibv_cq cq = {.context = context};
    struct ibv_pd pd = {.context = context};
    struct ibv_wc found;
    if (argc == 2)
        return ibv_dereg_mr(ibv_reg_mr(&pd, argv, 8, 0));

    double start = now_ns();
    for (int i = 0; i < polls; i++)
        ibv_poll_cq(&cq, 1, &found);
    double polled = now_ns();
    for (int i = 0; i < registrations; i++)
        ibv_dereg_mr(ibv_reg_mr(&pd, argv, 8, 0));
    printf("poll_ns=%.2f register_ns=%.0f\n", (polled - start) / polls, (now_ns() - polled) / registrations);
    printf("loop_s=%f\n", (now_ns() - start) / 1e9);
    return 0;
}
