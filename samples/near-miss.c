/* Rank 0 polls for a message that rank 1 has sent with another tag. It hangs. */
#include "sample.h"

int main(int argc, char **argv)
{
    int value = 0, done = 0;
    MPI_Request request;
    start(argc, argv);
    agree(compute(300));
    if (rank == 1)
        MPI_Send(&value, 1, MPI_INT, 0, faulty ? 8 : 7, MPI_COMM_WORLD);
    if (rank == 0) {
        MPI_Irecv(&value, 1, MPI_INT, 1, 7, MPI_COMM_WORLD, &request);
        while (!done)
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}
