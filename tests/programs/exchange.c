/* The same exchange as in the other languages, on 2 ranks. It compiles as C and as C++.
 * A comment "= function rank calls peer bytes" states what the trace must hold for its line. */
#include <mpi.h>

int main(int argc, char **argv)
{
    int rank, data[4] = {1, 2, 3, 4}, got[4] = {0};
    MPI_Comm reversed;
    MPI_Request requests[2];
    MPI_Init(&argc, &argv); // = MPI_Init * 1 - -
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed); // = MPI_Comm_split * 1 - -
    for (int i = 0; i < 3; i++) {
        if (rank == 0)
            MPI_Send(data, 4, MPI_INT, 0, 7, reversed); // = MPI_Send 0 3 1 16
        else
            MPI_Recv(got, 4, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, reversed, MPI_STATUS_IGNORE); // = MPI_Recv 1 3 0 16
    }
    MPI_Irecv(got, 2, MPI_INT, rank, 8, reversed, &requests[0]); // = MPI_Irecv * 1 other 8
    MPI_Isend(data, 2, MPI_INT, rank, 8, reversed, &requests[1]); // = MPI_Isend * 1 other 8
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE); // = MPI_Waitall * 1 - -
    MPI_Bcast(data, 3, MPI_INT, 0, reversed); // = MPI_Bcast * 1 1 12
    MPI_Allreduce(MPI_IN_PLACE, got, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); // = MPI_Allreduce * 1 - 4
    MPI_Finalize(); // = MPI_Finalize * 1 - -
    return got[0] != 2;
}
