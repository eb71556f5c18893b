/* Each rank runs two threads on its one CPU, so nobody waits for anybody. The healthy twin runs one. */
#include "sample.h"
#include <pthread.h>

static pthread_barrier_t step_done;

NAMED void solve(void)
{
    compute(faulty ? 20 : 40);
    pthread_barrier_wait(&step_done);
}

static void *help(void *unused)
{
    for (int step = 0; step < 40; step++)
        solve();
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t helper;
    start(argc, argv);
    pthread_barrier_init(&step_done, NULL, faulty ? 2 : 1);
    if (faulty)
        pthread_create(&helper, NULL, help, NULL);
    for (int step = 0; step < 40; step++) {
        solve();
        agree(0);
    }
    return MPI_Finalize();
}
