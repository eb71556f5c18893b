/* The ranks talk over TCP, and rank 1 starts to drop all that comes to it, as behind a firewall. It hangs. */
#include "sample.h"
#include <linux/filter.h>
#include <netinet/in.h>

NAMED void go_deaf(void)
{
    struct sock_fprog drop_all = {1, &(struct sock_filter)BPF_STMT(BPF_RET, 0)};
    for (int fd = 3, protocol; fd < 256; fd++)
        if (!getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof protocol}) && protocol == IPPROTO_TCP)
            setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &drop_all, sizeof drop_all);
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
            go_deaf();
        if (rank == 0)
            MPI_Recv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(&value, 1, MPI_INT, rank ^ 1, 0, MPI_COMM_WORLD);
        if (rank == 1)
            MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
}
