/* Rank 1 posts a large receive and computes, so rank 0's send cannot finish and its own work starts late. In the
 * healthy twin, rank 1 tests the request while it computes. */
#include "sample.h"

enum { BYTES = 1 << 20 };

int main(int argc, char **argv)
{
    static char field[BYTES];
    MPI_Request request = MPI_REQUEST_NULL;
    start(argc, argv);
    for (int step = 0, done; step < 100; step++) {
        if (rank == 1)
            MPI_Irecv(field, BYTES, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &request);
        MPI_Barrier(MPI_COMM_WORLD);
        compute(0.1);
        if (rank == 0)
            MPI_Send(field, BYTES, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
        for (int part = 0; part < 100; part++) {
            compute(0.1);
            if (!faulty)
                MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
