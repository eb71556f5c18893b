"""The exchange of exchange.c, through mpi4py."""

from array import array

import mpi4py

mpi4py.rc.initialize = False
from mpi4py import MPI


def main():
    MPI.Init()  # = MPI_Init * 1 - -
    rank, data, got = MPI.COMM_WORLD.rank, array("i", [1, 2, 3, 4]), array("i", [0] * 4)
    reverse = MPI.COMM_WORLD.Split(0, 1 - rank)  # = MPI_Comm_split * 1 - -
    for _ in range(3):
        if rank == 0:
            reverse.Send(data, 0, 7)  # = MPI_Send 0 3 1 16
        else:
            reverse.Recv(got)  # = MPI_Recv 1 3 0 16
    receive = reverse.Irecv([got, 2, MPI.INT], rank, 8)  # = MPI_Irecv * 1 other 8
    send = reverse.Isend([data, 2, MPI.INT], rank, 8)  # = MPI_Isend * 1 other 8
    MPI.Request.Waitall([receive, send])  # = MPI_Waitall * 1 - -
    reverse.Bcast([data, 3, MPI.INT], 0)  # = MPI_Bcast * 1 1 12
    MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, [got, 1, MPI.INT])  # = MPI_Allreduce * 1 - 4
    MPI.Finalize()  # = MPI_Finalize * 1 - -
    assert got[0] == 2


main()
