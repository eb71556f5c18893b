/* Passes messages round a ring for a number of steps, and prints each rank's LD_PRELOAD and MINE.
 * With a second argument, it also prints the kernel's list of RDMA resources. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank, size, value = 0, steps = argc > 1 ? atoi(argv[1]) : 10;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int step = 0; step < steps; step++) {
        MPI_Sendrecv_replace(&value, 1, MPI_INT, next, 0, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        usleep(2000);
    }
    if (argc > 2) {
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0 && system("rdma resource show mr; rdma resource show qp") != 0)
            return 1;
        MPI_Barrier(MPI_COMM_WORLD);
    }
    printf("preload=%s mine=%s\n", getenv("LD_PRELOAD"), getenv("MINE"));
    return MPI_Finalize();
}
