/* Both ranks do the same arithmetic, but a storm of timer interrupts slows rank 1's CPU. The healthy twin has none. */
#include "sample.h"
#include <sys/timerfd.h>

enum { TIMERS = 900 };

NAMED double solve(void)
{
    volatile double x = 1;
    for (int i = 0; i < 2000000; i++)
        x = x * 0.999 + 1;
    return x;
}

static void arm(int *timers, int count, double from_us, double apart_us)
{
    for (int i = 0; i < count; i++) {
        long long ns = (from_us + i * apart_us) * 1e3;
        timerfd_settime(timers[i], TFD_TIMER_ABSTIME, &(struct itimerspec){.it_value = {ns / 1000000000, ns % 1000000000}}, NULL);
    }
}

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

/* The share of a CPU that interrupts take when they come so far apart: the gaps that they leave in a loop. */
static double share_taken(int *timers, double apart_us)
{
    double start = now_us() + 2000, lost = 0;
    arm(timers, 100, start, apart_us);
    while (now_us() < start)
        ;
    for (double before = start, now; before < start + 100 * apart_us; before = now)
        if ((now = now_us()) - before > 0.3)
            lost += now - before;
    return lost / (100 * apart_us);
}

static void storm(int *timers, double apart_us)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;; usleep(TIMERS * apart_us))
        arm(timers, TIMERS, now_us() + 600, apart_us);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    int timers[TIMERS];
    double apart_us = 100;
    for (int i = 0; i < TIMERS; i++)
        timers[i] = timerfd_create(CLOCK_MONOTONIC, 0);
    while (apart_us > 2 && (share_taken(timers, apart_us) < 0.35 || share_taken(timers, apart_us) < 0.35))
        apart_us *= 0.8;
    pid_t helper = faulty && rank == 1 ? fork() : -1;
    if (helper == 0)
        storm(timers, apart_us);
    for (int step = 0; step < 300; step++)
        agree(solve());
    if (helper > 0)
        kill(helper, SIGKILL);
    return MPI_Finalize();
}
