/* Both ranks nap alike, but each time rank 1 wakes, a task called "indexer" finishes its turn first. */
#include "../../samples/sample.h"

int main(int argc, char **argv)
{
    start(argc, argv);
    pid_t indexer = rank == 1 ? fork_indexer() : -1;
    while (indexer == 0)
        compute(100);
    /* A batch task that wakes never preempts. */
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    for (int step = 0; step < 400; step++) {
        usleep(500);
        agree(compute(0.2));
    }
    if (indexer > 0)
        kill(indexer, SIGKILL);
    return MPI_Finalize();
}
