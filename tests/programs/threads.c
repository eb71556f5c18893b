/* Four threads of each of 2 ranks exchange 200 messages each. The main thread finishes their last sends. */
#include <mpi.h>
#include <pthread.h>
#include <sched.h>

enum { THREADS = 4, MESSAGES = 200 };
static int other, last[THREADS];
static MPI_Request left_over[THREADS];

static void *talk(void *argument)
{
    int tag = (long)argument, in, done;
    MPI_Request requests[2];
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Irecv(&in, 1, MPI_INT, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, requests);
        requests[1] = MPI_REQUEST_NULL;
        last[tag] = i;
        MPI_Isend(last + tag, 1, MPI_INT, other, tag, MPI_COMM_WORLD, i + 1 < MESSAGES ? requests + 1 : left_over + tag);
        while (MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE), !done)
            sched_yield();
        if (in != i)
            MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    int provided;
    pthread_t threads[THREADS];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &other);
    other = 1 - other;
    for (long i = 0; i < THREADS; i++)
        pthread_create(threads + i, NULL, talk, (void *)i);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MPI_Waitall(THREADS, left_over, MPI_STATUSES_IGNORE);
    MPI_Finalize();
    return provided != MPI_THREAD_MULTIPLE;
}
