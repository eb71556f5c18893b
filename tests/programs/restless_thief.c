/* A task called "indexer" starts late, and goes back and forth between the rank's CPU and an idle one. */
#include "../../samples/sample.h"

int main(int argc, char **argv)
{
    start(argc, argv);
    pid_t indexer = 0;
    for (int step = 0; step < 200; step++) {
        if (step == 40 && (indexer = fork_indexer()) == 0) {
            for (int turn = 0;; turn++) {
                bind_to(turn);
                compute(27);
            }
        }
        agree(compute(8));
    }
    kill(indexer, SIGKILL);
    return MPI_Finalize();
}
