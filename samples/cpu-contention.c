/* A task called "indexer" works on rank 1's CPU. In the healthy twin it is there, but asleep. */
#include "sample.h"

NAMED double solve(void) { return compute(8); }

int main(int argc, char **argv)
{
    start(argc, argv);
    pid_t indexer = rank == 1 ? fork_indexer() : -1;
    while (indexer == 0)
        faulty ? compute(100) : pause();
    for (int step = 0; step < 200; step++)
        agree(solve());
    if (indexer > 0)
        kill(indexer, SIGKILL);
    return MPI_Finalize();
}
