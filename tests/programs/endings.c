/* Ends or hangs in the way that its argument names. */
#include "../../samples/sample.h"
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#define WORLD MPI_COMM_WORLD
#define is(name) !strcmp(argv[1], name)

NAMED void wait_for_file(void)
{
    /* Unlike a sleep, this fails after any stop. */
    for (int set = epoll_create1(0); access("go", F_OK);)
        if (epoll_wait(set, &(struct epoll_event){0}, 1, 300) < 0)
            MPI_Abort(WORLD, 4);
}

int main(int argc, char **argv)
{
    static int values[1000];
    int found = 0;
    MPI_Comm other;
    MPI_Request requests[2];
    start(argc, argv);
    MPI_Comm_dup(WORLD, &other);
    if (rank == 0)
        fclose(fopen("ready", "w"));

    if (is("wildcards"))
        MPI_Recv(values, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
    if (is("ring") && rank < 3) {
        MPI_Irecv(values, 1, MPI_INT, (rank + 1) % 3, 1, WORLD, &requests[0]);
        MPI_Irecv(values + 1, 1, MPI_INT, 3, 2, WORLD, &requests[1]);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    }
    if (is("communicator"))
        MPI_Sendrecv(values, 1, MPI_INT, rank ^ 1, 1, values + 1, 1, MPI_INT, rank ^ 1, 1, rank ? other : WORLD, MPI_STATUS_IGNORE);
    while (is("iprobe") && !found && !usleep(200))
        MPI_Iprobe(rank ^ 1, 1, WORLD, &found, MPI_STATUS_IGNORE);
    if (is("roots"))
        MPI_Bcast(values, 1, MPI_INT, rank ^ 1, WORLD);
    if (is("computing"))
        compute(4000);
    for (int step = 0; is("overlapping") && step < 4000; step++, compute(1))
        MPI_Iprobe(rank ^ 1, 1, WORLD, &found, MPI_STATUS_IGNORE);
    if (is("sleeping") && rank == 1)
        wait_for_file();
    while (is("steady") && (compute(1), found = !access("go", F_OK), MPI_Bcast(&found, 1, MPI_INT, 0, WORLD), !found))
        agree(0);

    if (rank == 1) {
        compute(20);
        if (is("abort"))
            MPI_Abort(WORLD, 7);
        if (is("exit"))
            exit(5);
        if (is("error"))
            MPI_Send(values, 1, MPI_INT, 99, 0, WORLD);
        if (is("killed") && compute(1200))
            raise(SIGKILL);
        while (is("memory"))
            *(char *volatile *)values = memset(malloc(1 << 20), 1, 1 << 20);
        if (is("shm")) {
            int file = open("/dev/shm/filler", O_RDWR | O_CREAT, 0600);
            if (!ftruncate(file, 1 << 28))
                memset(mmap(NULL, 1 << 28, PROT_WRITE, MAP_SHARED, file, 0), 1, 1 << 28);
        }
    }
    while (is("communicators"))
        MPI_Comm_dup(WORLD, &other);
    MPI_Barrier(WORLD);
    if (rank == 0)
        puts("finished");
    MPI_Finalize();
}
