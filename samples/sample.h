/* What the samples share. Each plants one fault, unless its argument is "healthy". */
#define _GNU_SOURCE
#include <mpi.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

/* A function that keeps its own name in a profile. */
#define NAMED __attribute__((noipa)) static
#define HELPER __attribute__((always_inline)) static inline

static int rank, size, faulty;
static int cpus[CPU_SETSIZE], cpu_count;

/* Binds the caller to the nth of the CPUs that the job was given. */
HELPER void bind_to(int nth)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpus[nth % cpu_count], &set);
    sched_setaffinity(0, sizeof set, &set);
}

HELPER void start(int argc, char **argv)
{
    cpu_set_t set;
    sched_getaffinity(getppid(), sizeof set, &set);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &set))
            cpus[cpu_count++] = cpu;
    faulty = argc < 2 || strcmp(argv[1], "healthy") != 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    bind_to(rank);
}

HELPER double cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

/* Uses so much CPU time, however fast the CPU is. */
HELPER double compute(double ms)
{
    volatile double x = 1;
    for (double end = cpu_ms() + ms; cpu_ms() < end;)
        for (int i = 0; i < 4000; i++)
            x = x * 0.999 + 1;
    return x;
}

/* Like fork, for a task called "indexer" that ends when the caller does. */
HELPER pid_t fork_indexer(void)
{
    pid_t indexer = fork();
    if (indexer == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_NAME, "indexer");
    }
    return indexer;
}

/* A macro, so that the call's line is the sample's own. */
#define agree(value) MPI_Allreduce(MPI_IN_PLACE, &(double){value}, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD)
