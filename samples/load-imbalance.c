/* Rank 1 refines the whole mesh. In the healthy twin, the ranks share that work. */
#include "sample.h"

NAMED double solve(void) { return compute(6); }
NAMED double refine_mesh(double ms) { return compute(ms); }

int main(int argc, char **argv)
{
    start(argc, argv);
    for (int step = 0; step < 200; step++) {
        double share = faulty ? rank == 1 : 1.0 / size;
        agree(solve() + refine_mesh(4 * share));
    }
    return MPI_Finalize();
}
