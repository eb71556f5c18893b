/* Rank 1 keeps trying a port of its own on which nothing listens. In the healthy twin something does. */
#include "sample.h"
#include <netinet/in.h>

NAMED double solve(void) { return compute(6); }

int main(int argc, char **argv)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    start(argc, argv);
    int server = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(server, &address, sizeof address) || getsockname(server, &address, &(socklen_t){sizeof address}))
        MPI_Abort(MPI_COMM_WORLD, 1);
    if (!faulty)
        listen(server, 8);
    for (int step = 0, is_connected = rank != 1; step < 200; step++) {
        if (!is_connected && step % 20 == 0)
            is_connected = connect(socket(AF_INET, SOCK_STREAM, 0), &address, sizeof address) == 0;
        agree(solve());
    }
    return MPI_Finalize();
}
