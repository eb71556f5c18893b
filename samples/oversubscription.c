/* All ranks are bound to one CPU. In the healthy twin, each has its own. */
#include "sample.h"

NAMED double solve(void) { return compute(8); }

int main(int argc, char **argv)
{
    start(argc, argv);
    if (faulty)
        bind_to(0);
    for (int step = 0; step < 150; step++)
        agree(solve());
    return MPI_Finalize();
}
