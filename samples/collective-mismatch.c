/* Rank 1 skips a barrier, and so meets it with the next collective. It hangs. */
#include "sample.h"

int main(int argc, char **argv)
{
    static double values[100000];
    start(argc, argv);
    for (int step = 0; step < 10; step++) {
        compute(30);
        if (!(faulty && rank == 1 && step == 5))
            MPI_Barrier(MPI_COMM_WORLD);
        MPI_Bcast(values, 100000, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    }
    MPI_Finalize();
}
