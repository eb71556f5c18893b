/* Both ranks send before they receive, which works until the messages outgrow the eager limit. It hangs. */
#include "sample.h"

int main(int argc, char **argv)
{
    static char out[1 << 22], in[1 << 22];
    start(argc, argv);
    for (int step = 0; step < 14; step++) {
        int bytes = step < 13 ? 64 : sizeof out, other = rank ^ 1;
        if (faulty) {
            MPI_Send(out, bytes, MPI_BYTE, other, 3, MPI_COMM_WORLD);
            MPI_Recv(in, bytes, MPI_BYTE, other, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        } else {
            MPI_Sendrecv(out, bytes, MPI_BYTE, other, 3, in, bytes, MPI_BYTE, other, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        agree(compute(20));
    }
    MPI_Finalize();
}
