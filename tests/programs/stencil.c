/* A small solver with halo exchanges and a global sum, to plant faults in under either MPI. */
#include <mpi.h>

#ifndef STEPS
#define STEPS 8000
#endif
enum { N = 100000 };
static double now[N + 2], next[N + 2];

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int step = 0; step < STEPS; step++) {
        double sum = 0;
        MPI_Sendrecv(now + N, 1, MPI_DOUBLE, (rank + 1) % size, 0, now, 1, MPI_DOUBLE, (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 1; i <= N; i++)
            sum += next[i] = (now[i - 1] + now[i] + now[i + 1]) / 4 + 1;
        for (int i = 1; i <= N; i++)
            now[i] = next[i];
        if (step % 4 == 0)
            MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
