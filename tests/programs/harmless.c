/* Things that look like faults and are not, or are another one. The argument says which. */
#include "../../samples/sample.h"
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>

NAMED double format_output(void) { return compute(6); }

int main(int argc, char **argv)
{
    static char block[4096];
    start(argc, argv);
    pid_t thief = !strcmp(argv[1], "thief-elsewhere") ? fork() : -1;
    if (thief == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (bind_to(1);;)
            compute(100);
    }
    int file = open("output.dat", O_CREAT | O_WRONLY, 0600);
    for (int step = 0; step < 150; step++) {
        if (!strcmp(argv[1], "rare-moves") && step % 5 == 0)
            bind_to(step / 5);
        if (!strcmp(argv[1], "sleeper") && rank == 1)
            usleep(6000);
        if (!strcmp(argv[1], "slow-writer") && rank == 1 && pwrite(file, block, sizeof block, 0) > 0)
            format_output();
        agree(compute(6));
    }
    if (thief > 0)
        kill(thief, SIGKILL);
    return MPI_Finalize();
}
