/* Rank 1 follows a null pointer. */
#include "sample.h"

int main(int argc, char **argv)
{
    double value = 0, *volatile place = &value;
    start(argc, argv);
    for (int step = 0; step < 10; step++) {
        if (faulty && rank == 1 && step == 5)
            place = NULL;
        agree(compute(30) + *place);
    }
    MPI_Finalize();
}
