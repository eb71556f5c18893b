/* Rank 1 asks a name server of its own that never answers. In the healthy twin the name is in /etc/hosts. */
#include "sample.h"
#include <netdb.h>
#include <resolv.h>

NAMED double solve(void) { return compute(6); }

int main(int argc, char **argv)
{
    struct sockaddr_in server = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    struct addrinfo *found;
    start(argc, argv);
    int silent = socket(AF_INET, SOCK_DGRAM, 0);
    if (bind(silent, &server, sizeof server) || getsockname(silent, &server, &(socklen_t){sizeof server}) || res_init())
        MPI_Abort(MPI_COMM_WORLD, 1);
    _res.nsaddr_list[0] = server;
    _res.nscount = _res.retrans = _res.retry = 1;
    for (int step = 0; step < 200; step++) {
        if (rank == 1 && step == 50)
            getaddrinfo(faulty ? "licences.invalid." : "localhost", NULL, &(struct addrinfo){.ai_family = AF_INET}, &found);
        agree(solve());
    }
    return MPI_Finalize();
}
