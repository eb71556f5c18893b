/* The ranks swap CPUs at every other step, and leave their caches behind. In the healthy twin they swap
 * only a few times, which does no harm. */
#include "sample.h"

enum { LINES = 2048 };
static struct line { struct line *next; char rest[56]; } lines[LINES];

NAMED double traverse(void)
{
    struct line *at = lines;
    for (int i = 0; i < LINES; i++)
        (at = at->next)->rest[0]++;
    return at->rest[0];
}

int main(int argc, char **argv)
{
    start(argc, argv);
    for (int i = 0; i < LINES; i++)
        lines[i].next = &lines[(i * 1029 + 7) % LINES];
    for (int step = 0, swaps = 0; step < (faulty ? 20000 : 2000); step++) {
        if (step % (faulty ? 2 : 200) == 0)
            bind_to(rank + ++swaps);
        agree(faulty ? traverse() : compute(0.5));
    }
    return MPI_Finalize();
}
