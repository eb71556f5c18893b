/* Rank 1's mapped table is dropped from memory at every step, as on a host that is short of it. In the healthy twin
 * it stays. */
#include "sample.h"
#include <fcntl.h>
#include <sys/mman.h>

enum { PAGE = 4096, BYTES = 256 * PAGE };

NAMED double solve(void) { return compute(6); }

int main(int argc, char **argv)
{
    static char contents[BYTES] = {1};
    start(argc, argv);
    int file = open(".", O_TMPFILE | O_RDWR, 0600);
    if (write(file, contents, BYTES) != BYTES || fsync(file) != 0)
        MPI_Abort(MPI_COMM_WORLD, 1);
    char *table = mmap(NULL, BYTES, PROT_READ, MAP_SHARED, file, 0);
    madvise(table, BYTES, MADV_RANDOM);
    for (int step = 0; step < 150; step++) {
        if (faulty && rank == 1) {
            madvise(table, BYTES, MADV_DONTNEED);
            posix_fadvise(file, 0, BYTES, POSIX_FADV_DONTNEED);
        }
        double sum = solve();
        for (int at = 0; at < BYTES; at += PAGE)
            sum += table[at];
        agree(sum);
    }
    return MPI_Finalize();
}
