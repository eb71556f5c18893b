/* The ranks talk over TCP, and rank 1 is cut off, as by a firewall. It hangs. */
#include "sample.h"
#include <fcntl.h>
#include <netinet/in.h>

/* Each connection stays open, and the library is left with a socket that leads nowhere. */
NAMED void cut_off(void)
{
    int nowhere[2], protocol;
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, nowhere);
    for (int fd = 255; fd > 2; fd--)
        if (!getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof protocol}) && protocol == IPPROTO_TCP
            && fcntl(fd, F_DUPFD, 256) > 0)
            dup2(nowhere[0], fd);
}

int main(int argc, char **argv)
{
    int value = 0;
    setenv("OMPI_MCA_pml", "ob1", 1);
    setenv("OMPI_MCA_btl", "tcp,self", 1);
    setenv("OMPI_MCA_btl_tcp_if_include", "lo", 1);
    setenv("UCX_TLS", "tcp,self", 1);
    setenv("MPIR_CVAR_NOLOCAL", "1", 1);
    start(argc, argv);
    for (int step = 0; step < 10; step++) {
        compute(30);
        if (faulty && rank == 1 && step == 5)
            cut_off();
        if (rank == 0)
            MPI_Recv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(&value, 1, MPI_INT, rank ^ 1, 0, MPI_COMM_WORLD);
        if (rank == 1)
            MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
}
