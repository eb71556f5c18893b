/* Before MPI_Init, the ranks take turns at one lock on their input. In the healthy twin they share it. */
#include "sample.h"
#include <fcntl.h>
#include <sys/file.h>

NAMED double solve(void) { return compute(4); }

int main(int argc, char **argv)
{
    int file = open("input.lock", O_CREAT | O_RDWR, 0600);
    flock(file, argc > 1 ? LOCK_SH : LOCK_EX);
    usleep(800000);
    close(file);
    start(argc, argv);
    for (int step = 0; step < 100; step++)
        agree(solve());
    unlink("input.lock");
    return MPI_Finalize();
}
