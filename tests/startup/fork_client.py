"""Stands in for `python`: has a fork server run its arguments, and exits as that process does.

python -IS fork_client.py SOCKET ARGUMENT...

It imports only modules that are written in C, so that it starts at once.
"""

import _socket
import marshal
import os
import sys

connection = _socket.socket(_socket.AF_UNIX)
connection.connect(sys.argv[1])
streams = b"".join(number.to_bytes(4, sys.byteorder) for number in (0, 1, 2))
connection.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
connection.sendall(marshal.dumps((sys.argv[2:], os.getcwd(), dict(os.environ))))
os._exit(int(connection.recv(16)))
