"""Loopback ports that no other test process will take.

Each process claims a block below the ephemeral range, so that no outgoing connection borrows the port of a
gateway that is being restarted. The claim is an abstract socket, which the kernel drops when the process ends.
"""

import functools
import itertools
import socket

_BLOCK = 200
_FIRST, _LAST = 20000, 32000


@functools.cache
def _own_block():
    claim = socket.socket(socket.AF_UNIX)
    for first in range(_FIRST, _LAST, _BLOCK):
        try:
            claim.bind(f"\0peerstream-test-ports-{first}")
        except OSError:
            continue
        return claim, itertools.cycle(range(first, first + _BLOCK))
    raise RuntimeError("every block of test ports is taken; run fewer test processes at once")


def _is_unused(port):
    with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        tcp.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            tcp.bind(("127.0.0.1", port))
            udp.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def free_port():
    """A port that is free for both TCP and UDP."""
    _, ports = _own_block()
    return next(filter(_is_unused, itertools.islice(ports, _BLOCK)))


def free_address():
    return f"127.0.0.1:{free_port()}"


def endpoint(address):
    """HOST:PORT in the form that the socket module takes."""
    host, port = address.rsplit(":", 1)
    return host, int(port)


def is_listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(endpoint(address)) == 0
