/* Rank 1 is stopped by a signal now and then, and nothing in the trace says who sent it. In the healthy twin
 * the signal is one that does nothing. */
#include "sample.h"

NAMED double solve(void) { return compute(8); }

int main(int argc, char **argv)
{
    start(argc, argv);
    pid_t victim = getpid(), sender = rank == 1 ? fork() : -1;
    if (sender == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (int time = 0; time < 4; time++) {
            usleep(200000);
            kill(victim, faulty ? SIGSTOP : SIGWINCH);
            usleep(250000);
            kill(victim, SIGCONT);
        }
        _exit(0);
    }
    for (int step = 0; step < 200; step++)
        agree(solve());
    return MPI_Finalize();
}
