/* Rank 1 receives a flood of early messages last first, so each receive searches all the others. In the healthy twin
 * it takes them in order. */
#include "sample.h"

enum { MESSAGES = 8000 };

NAMED double solve(void) { return compute(150); }

int main(int argc, char **argv)
{
    int value = 0;
    start(argc, argv);
    for (int step = 0; step < 6; step++) {
        /* Sent one by one, since thousands of pending sends are slow by themselves in Open MPI. */
        for (int i = 0; rank == 0 && i < MESSAGES; i++)
            MPI_Send(&value, 1, MPI_INT, 1, i, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
        for (int i = 0; rank == 1 && i < MESSAGES; i++)
            MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, faulty ? MESSAGES - 1 - i : i, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        agree(solve());
    }
    return MPI_Finalize();
}
