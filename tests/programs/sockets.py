"""Connects to itself on the loopback in each way, and overflows a listen queue."""

import select
import socket
import time

server = socket.create_server(("127.0.0.1", 0), backlog=0)
address = server.getsockname()

blocking = socket.create_connection(("localhost", address[1]))
# The queue is full now, so the kernel drops this request, and sends it again after a second.
waiting = socket.socket()
waiting.setblocking(False)
waiting.connect_ex(address)
time.sleep(0.3)
with server.accept()[0] as accepted:
    blocking.sendall(bytes(1000))
    accepted.recv(1000, socket.MSG_WAITALL)
select.select([], [waiting], [])
assert waiting.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == 0
server.accept()

unused = socket.socket()
unused.bind(("127.0.0.1", 0))
assert socket.socket().connect_ex(unused.getsockname()) != 0
