/* traffic STEPS BYTES [flush]: gathers BYTES from every rank at each step, after a little work.
 * With "flush", a child of each rank keeps writing the rank's shared mappings back, as a busy host does. */
#include "../sample.h"
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

static void keep_flushing(void)
{
    char line[1024], *from, *to;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "_segment") && sscanf(line, "%p-%p", &from, &to) == 2)
            for (;;)
                msync(from, to - from, MS_SYNC);
    _exit(0);
}

int main(int argc, char **argv)
{
    int steps = atoi(argv[1]), bytes = atoi(argv[2]);
    start(argc, argv);
    char *all = calloc(size + 1, bytes);
    if (argc > 3 && fork() == 0)
        keep_flushing();
    for (int step = 0; step < steps; step++) {
        compute(5);
        MPI_Allgather(all + size * bytes, bytes, MPI_CHAR, all, bytes, MPI_CHAR, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
