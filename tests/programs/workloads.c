/* Ways of using MPI that strain a tracer: `workloads MODE ROUNDS`. Each round is about a thousand calls on each rank. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CALLS = 1000, THREADS = 32, REQUESTS = 10000, COMMUNICATORS = 2000 };
static int rank, size, next, before, rounds;

static void swap(MPI_Comm comm, int tag)
{
    int out = rank, in;
    MPI_Sendrecv(&out, 1, MPI_INT, next, tag, &in, 1, MPI_INT, before, tag, comm, MPI_STATUS_IGNORE);
}

/* With itself, as so many threads that wait for each other would only measure the scheduler. */
static void *one_thread(void *tag)
{
    for (int i = 0, out = 0, in; i < rounds * CALLS / THREADS; i++)
        MPI_Sendrecv(&out, 1, MPI_INT, 0, (long)tag, &in, 1, MPI_INT, 0, (long)tag, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    return NULL;
}

static void threads(void)
{
    pthread_t all[THREADS];
    for (long i = 0; i < THREADS; i++)
        pthread_create(&all[i], NULL, one_thread, (void *)i);
    for (int i = 0; i < THREADS; i++)
        pthread_join(all[i], NULL);
}

static void polling(void)
{
    for (int i = 0, found; i < rounds * CALLS / 100; i++) {
        for (int poll = 0; poll < 99; poll++)
            MPI_Iprobe(before, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        swap(MPI_COMM_WORLD, 0);
    }
}

static void waitall(void)
{
    static MPI_Request requests[REQUESTS];
    static int data[REQUESTS];
    for (int i = 0; i < rounds * CALLS / REQUESTS; i++) {
        for (int nth = 0; nth < REQUESTS / 2; nth++)
            MPI_Irecv(&data[nth], 1, MPI_INT, before, nth, MPI_COMM_WORLD, &requests[nth]);
        for (int nth = REQUESTS / 2; nth < REQUESTS; nth++)
            MPI_Isend(&data[nth], 1, MPI_INT, next, nth - REQUESTS / 2, MPI_COMM_WORLD, &requests[nth]);
        MPI_Waitall(REQUESTS, requests, MPI_STATUSES_IGNORE);
    }
}

static void wildcards(void)
{
    for (int i = 0, in; i < rounds * CALLS / 3; i++) {
        MPI_Request request;
        MPI_Irecv(&in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
        MPI_Send(&i, 1, MPI_INT, next, i % 30000, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void alltoall(void)
{
    int *counts = calloc(2 * size, sizeof(int)), *places = counts + size;
    char *out = calloc(2 * size, 1024), *in = out + size * 1024;
    for (int i = 0; i < rounds * CALLS; i++) {
        for (int peer = 0; peer < size; peer++)
            counts[peer] = 1 + i % 1024, places[peer] = peer * 1024;
        MPI_Alltoallv(out, counts, places, MPI_CHAR, in, counts, places, MPI_CHAR, MPI_COMM_WORLD);
    }
}

static void communicators(void)
{
    static MPI_Comm all[COMMUNICATORS];
    for (int i = 0; i < rounds * CALLS; i++) {
        MPI_Comm *comm = &all[i / 50 % COMMUNICATORS];
        if (i % 50 == 0 && i / 50 >= COMMUNICATORS)
            MPI_Comm_free(comm);
        i % 50 == 0 ? MPI_Comm_dup(MPI_COMM_WORLD, comm) : MPI_Barrier(*comm);
    }
}

/* Ten thousand calls a second, and a CPU that is nearly idle. */
static void steady(void)
{
    for (double end = MPI_Wtime() + rounds / 10.0; MPI_Wtime() < end; usleep(100000))
        for (int i = 0, out = 0, in; i < CALLS; i++)
            MPI_Sendrecv(&out, 1, MPI_INT, 0, i, &in, 1, MPI_INT, 0, i, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
#define MODE(name) {#name, name}
    const struct { const char *name; void (*run)(void); } modes[] = {
        MODE(threads), MODE(polling), MODE(waitall), MODE(wildcards), MODE(alltoall), MODE(communicators), MODE(steady)};
    int provided;
    MPI_Init_thread(&argc, &argv, strcmp(argv[1], "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    next = (rank + 1) % size, before = (rank + size - 1) % size, rounds = atoi(argv[2]);
    double start = MPI_Wtime();
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++)
        if (!strcmp(argv[1], modes[i].name))
            modes[i].run();
    if (rank == 0)
        printf("loop_s=%f\n", MPI_Wtime() - start);
    return MPI_Finalize();
}
