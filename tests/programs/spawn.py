"""Spawns two more of itself, and sums what they send."""

import sys

from mpi4py import MPI

parent = MPI.Comm.Get_parent()
if parent == MPI.COMM_NULL:
    children = MPI.COMM_SELF.Spawn(sys.executable, [__file__], 2)
    print("total", children.recv() + children.recv())
    children.Disconnect()
else:
    parent.send(parent.Get_rank() + 1, 0)
    parent.Disconnect()
