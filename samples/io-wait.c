/* Rank 1 flushes a checkpoint to disk at every step. In the healthy twin it only writes it. */
#include "sample.h"
#include <fcntl.h>

NAMED double solve(void) { return compute(6); }

int main(int argc, char **argv)
{
    static char block[4096];
    start(argc, argv);
    int file = rank == 1 ? open("checkpoint.dat", O_CREAT | O_WRONLY, 0600) : -1;
    for (int step = 0; step < 200; step++) {
        double until = MPI_Wtime() + 0.006;
        while (file >= 0 && pwrite(file, block, sizeof block, 0) > 0 && faulty && MPI_Wtime() < until)
            fdatasync(file);
        agree(solve());
    }
    unlink("checkpoint.dat");
    return MPI_Finalize();
}
