/* Calls MPI so many times, or for ever. Its file `count.RANK` has its id, how many calls have returned, and when. */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank;
    long calls = atol(argv[1]), pause_us = atol(argv[2]), one = 1, sum = 0, total = 0;
    char name[32];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    sprintf(name, "count.%d", rank);
    int file = open(name, O_RDWR | O_CREAT, 0644);
    volatile long *state = ftruncate(file, 24) ? NULL : mmap(NULL, 24, PROT_WRITE, MAP_SHARED, file, 0);
    state[0] = getpid();
    while (state[1] != calls) {
        struct timespec now;
        MPI_Allreduce(&one, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
        state[1]++;
        total += sum;
        clock_gettime(CLOCK_REALTIME, &now);
        state[2] = now.tv_sec * 1000000000 + now.tv_nsec;
        if (pause_us || state[1] == calls / 2)
            usleep(pause_us ? pause_us : 200000);
    }
    if (rank == 0)
        printf("total %ld\n", total);
    if (argc > 3)
        MPI_Recv(&one, 1, MPI_LONG, rank ^ 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
}
