"""The workloads in Python: `workloads.py MODE ROUNDS`."""

import socket
import sys
import time


def calls(rounds):
    from mpi4py import MPI

    data, start = bytearray(8), time.time()
    for _ in range(1000 * rounds):
        MPI.COMM_WORLD.Bcast(data)
    return start


def connections(rounds):
    server, start = socket.create_server(("127.0.0.1", 0)), time.time()
    for _ in range(20 * rounds):
        with socket.socket() as client:
            client.connect(server.getsockname())
            server.accept()[0].close()
    return start


began = globals()[sys.argv[1]](int(sys.argv[2]))
sys.stdout.write(f"loop_s={time.time() - began}\n")
