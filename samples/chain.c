/* On 3 ranks: rank 0 waits for rank 1, which waits for rank 2, which is slow. The healthy twin is not.
 * Waiting ranks sleep between polls, so that two CPUs are enough. */
#include "sample.h"

NAMED double assemble(double ms) { return compute(ms); }

static void finish(MPI_Request request)
{
    int done;
    while (MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done)
        usleep(200);
}

int main(int argc, char **argv)
{
    MPI_Request request;
    start(argc, argv);
    bind_to(rank == size - 1);
    for (int step = 0; step < 100; step++) {
        double value = 0;
        if (rank + 1 < size) {
            MPI_Irecv(&value, 1, MPI_DOUBLE, rank + 1, 0, MPI_COMM_WORLD, &request);
            finish(request);
        } else if (faulty) {
            value = assemble(15);
        }
        if (rank > 0) {
            MPI_Isend(&value, 1, MPI_DOUBLE, rank - 1, 0, MPI_COMM_WORLD, &request);
            finish(request);
        }
        MPI_Ibarrier(MPI_COMM_WORLD, &request);
        finish(request);
        if (!faulty)
            usleep(15000);
    }
    return MPI_Finalize();
}
