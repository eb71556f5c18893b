/* Each step opens a file and never closes it, until no descriptor is left. */
#include "sample.h"
#include <sys/resource.h>

int main(int argc, char **argv)
{
    start(argc, argv);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){128, 128});
    for (int step = 0; step < 200; step++) {
        FILE *file = fopen("/dev/null", "r");
        if (!file)
            MPI_Abort(MPI_COMM_WORLD, 3);
        if (!faulty || rank != 1)
            fclose(file);
        agree(compute(2));
    }
    MPI_Finalize();
}
