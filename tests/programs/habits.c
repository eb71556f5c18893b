/* Does what jobs do that a tracer could upset, and prints what comes of it. Link with -pthread. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile int caught;

static void on_signal(int signal)
{
    caught += signal;
}

static void *talk(void *tag)
{
    long in, out = (long)tag;
    MPI_Sendrecv(&out, 1, MPI_LONG, 0, out, &in, 1, MPI_LONG, 0, out, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    return (void *)in;
}

static int status_of(pid_t child)
{
    int status;
    return waitpid(child, &status, 0) == child ? WEXITSTATUS(status) : -1;
}

int main(int argc, char **argv)
{
    int rank, provided, forked, spawned, children;
    long sum = 0;
    pid_t child;
    pthread_t threads[200];
    if (argc == 1)
        execl(argv[0], argv[0], "again", NULL);
    children = wait(NULL) < 0 && errno == ECHILD ? 0 : 1;
    signal(SIGTERM, on_signal);
    signal(SIGUSR1, on_signal);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    if (!(child = fork()))
        _exit(3);
    forked = status_of(child);
    posix_spawnp(&child, "false", NULL, NULL, (char *[]){"false", NULL}, environ);
    spawned = status_of(child);
    children += wait(NULL) < 0 && errno == ECHILD ? 0 : 1;
    for (long i = 0; i < 200; i++)
        pthread_create(&threads[i], NULL, talk, (void *)i);
    for (long i = 0, result; i < 200; i++, sum += result)
        pthread_join(threads[i], (void **)&result);
    raise(SIGTERM);
    raise(SIGUSR1);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();

    closefrom(3);
    int file = open("/dev/null", O_RDONLY);
    if (rank == 0)
        printf("children %d, forked %d, spawned %d, sum %ld, signals %d, descriptor %d\n", children, forked, spawned, sum, caught, file);
}
