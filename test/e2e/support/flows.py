"""Services whose every move a test decides, and what it can see of the flows between."""

import select
import socket
import struct

from support.ports import free_port
from support.tunnels import add_listener, connect, offer
from support.waiting import PATIENCE


class Counter:
    """A service that does nothing by itself: the test takes each connection, and plays the server."""

    def __init__(self, cleanup, backlog=4096):
        self.host, self.port, self._cleanup = "127.0.0.1", free_port(), cleanup
        self.listener = cleanup.enter_context(socket.create_server((self.host, self.port), backlog=backlog))
        self.listener.settimeout(PATIENCE)

    def accept(self):
        server = self._cleanup.enter_context(self.listener.accept()[0])
        server.settimeout(PATIENCE)
        return server

    def has_caller(self):
        return bool(select.select([self.listener], [], [], 0)[0])

    def flow(self, address):
        """Both ends of a new flow, which is open all the way."""
        client = self._cleanup.enter_context(connect(address))
        server = self.accept()
        assert passes(server, client)
        return client, server


class Tunnel(Counter):
    """A Counter that one gateway exports, with a listener for it on another."""

    def __init__(self, cleanup, exporter, importer, name="web"):
        super().__init__(cleanup)
        offer(exporter, name, self, importer)
        self.address = add_listener(importer, name, exporter.datacenter)

    def flow(self, address=None):
        return super().flow(address or self.address)


def hasty(start):
    """For the `gateway` fixture: unless told otherwise, they do not wait for the flows that a test leaves open."""
    def start_hasty(datacenter, *flags, **options):
        return start(datacenter, *flags, *(() if "--tunnel-drain" in flags else ("--tunnel-drain", "100ms")), **options)

    return start_hasty


def deaf_service(cleanup):
    """One that drops SYNs, because its queue is full."""
    service = Counter(cleanup, backlog=0)
    for _ in range(2):
        caller = cleanup.enter_context(socket.socket())
        caller.setblocking(False)
        caller.connect_ex((service.host, service.port))
    return service


def passes(sender, receiver, words=b"ping"):
    sender.sendall(words)
    return read_exactly(receiver, len(words)) == words


def read_exactly(end, size):
    data = bytearray()
    while len(data) < size and (chunk := end.recv(min(size - len(data), 1 << 20))):
        data += chunk
    return bytes(data)


def read_to_end(end):
    """All that comes, and how it ends: "eof" or "reset"."""
    data = bytearray()
    try:
        while chunk := end.recv(1 << 20):
            data += chunk
    except ConnectionResetError:
        return bytes(data), "reset"
    return bytes(data), "eof"


def is_reset(end):
    """Waits for a reset without reading."""
    poller = select.poll()
    poller.register(end, select.POLLERR)
    return any(events & select.POLLERR for _, events in poller.poll(PATIENCE * 1000))


def is_turned_away(address):
    try:
        with connect(address) as client:
            return read_to_end(client) == (b"", "reset")
    except ConnectionResetError:
        return True


def abort(end):
    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    end.close()


def fill(*ends):
    """Writes zeros to each until none takes any more, and returns how many each took."""
    sent, poller = {end.fileno(): 0 for end in ends}, select.poll()
    by_number = {end.fileno(): end for end in ends}
    for end in ends:
        poller.register(end, select.POLLOUT)
    while writable := poller.poll(500):
        for number, _ in writable:
            sent[number] += by_number[number].send(bytes(1 << 16))
    return list(sent.values())


def tally(gateway, service="web", peer=None):
    """The one that it has for a service, with that peer if there are several."""
    found = [row for row in gateway.get("/v1/tunnels") if row["Service"] == service and peer in (None, row["Peer"])]
    return found[0] if found else {"Open": 0, "Flows": 0, "FailuresByCause": {}}


def causes(gateway, service="web", peer=None):
    return tally(gateway, service, peer)["FailuresByCause"]


def gauge(gateway, name):
    lines = gateway.http("GET", "/metrics").text.splitlines()
    return next(int(float(line.split()[1])) for line in lines if line.startswith(f"peerstream_tunnel_{name} "))
