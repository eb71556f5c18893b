/* On rank 1, a solver never converges. It hangs. */
#include "sample.h"

NAMED double converge(double tolerance)
{
    volatile double error = 1;
    while (error >= tolerance)
        error /= 2;
    return error;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    for (int step = 0; step < 10; step++)
        agree(compute(30) + converge(faulty && rank == 1 && step == 5 ? 0 : 0.001));
    MPI_Finalize();
}
