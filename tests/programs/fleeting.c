/* Tasks that live for a few milliseconds take the rank's CPU: its own "threads", or "strangers". */
#include "../../samples/sample.h"
#include <pthread.h>
#include <sys/wait.h>

static void *help(void *unused)
{
    compute(5);
    return NULL;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    int by_threads = !strcmp(argv[1], "threads");
    for (int step = 0; step < 150; step++) {
        pthread_t thread;
        if (by_threads) {
            pthread_create(&thread, NULL, help, NULL);
        } else if (!fork()) {
            help(NULL);
            _exit(0);
        }
        compute(8);
        if (by_threads)
            pthread_join(thread, NULL);
        else
            wait(NULL);
        agree(0);
    }
    return MPI_Finalize();
}
