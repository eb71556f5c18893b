/* Rank 1 leaves the loop a step early. It hangs. */
#include "sample.h"

int main(int argc, char **argv)
{
    start(argc, argv);
    for (int step = 0; step < (faulty && rank == 1 ? 9 : 10); step++)
        agree(compute(30));
    MPI_Finalize();
}
