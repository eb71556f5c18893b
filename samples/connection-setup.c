/* Rank 1 opens two sockets to rank 0, whose listen queue holds one, so the second waits for a retransmit. In the
 * healthy twin the queue is long enough. */
#include "sample.h"
#include <netinet/in.h>

NAMED double solve(void) { return compute(6); }

int main(int argc, char **argv)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    start(argc, argv);
    int server = socket(AF_INET, SOCK_STREAM, 0);
    if (rank == 0 && (bind(server, &address, sizeof address) || listen(server, faulty ? 0 : 8)))
        MPI_Abort(MPI_COMM_WORLD, 1);
    getsockname(server, &address, &(socklen_t){sizeof address});
    MPI_Bcast(&address, sizeof address, MPI_BYTE, 0, MPI_COMM_WORLD);
    for (int i = 0; rank == 1 && i < 2; i++)
        connect(socket(AF_INET, SOCK_STREAM, 0), &address, sizeof address);
    for (int step = 0; step < 200; step++) {
        double value = solve();
        if (rank == 0 && step < 2)
            accept(server, NULL, NULL);
        agree(value);
    }
    return MPI_Finalize();
}
