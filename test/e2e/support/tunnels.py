"""Small TCP services, and the steps that make one reachable through a tunnel."""

import contextlib
import socket
import threading

from support.ports import endpoint, free_address, free_port
from support.waiting import PATIENCE, wait_for


class Service:
    """Says its words to each client and then echoes, until the client has finished."""

    def __init__(self, words, host="127.0.0.1", port=None):
        self.words, self.host, self.port = words.encode(), host, port or free_port()
        self._listener = socket.create_server((host, self.port))
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, connection):
        with contextlib.suppress(OSError), connection:
            self.talk(connection)

    def talk(self, connection):
        connection.sendall(self.words)
        while chunk := connection.recv(4096):
            connection.sendall(chunk)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


def own_address():
    """A loopback address that no other test has, so that every port on it is free."""
    return "127.1.{}.{}".format(*divmod(free_port(), 256))


def connect(address):
    return socket.create_connection(endpoint(address), timeout=PATIENCE)


def heard(address, sending=""):
    """All that comes back, or "refused" or "reset"."""
    try:
        with connect(address) as client:
            client.sendall(sending.encode())
            client.shutdown(socket.SHUT_WR)
            return b"".join(iter(lambda: client.recv(4096), b"")).decode()
    except ConnectionRefusedError:
        return "refused"
    except TimeoutError:
        raise
    except OSError:
        return "reset"


def serve(cleanup, words):
    return cleanup.enter_context(contextlib.closing(Service(words)))


def place(exporter, name, service, instance=None, **fields):
    exporter.register(name, instance, Address=service.host, Port=service.port, **fields)


def export(exporter, name, consumers, *flags):
    exporter.cli("services", "export", "--name", name, "--consumer-peers", consumers, "--tunnel", *flags)


def offer(exporter, name, service, importer):
    place(exporter, name, service)
    export(exporter, name, importer.datacenter)
    wait_for(lambda: importer.entries(name, exporter.datacenter))


def add_listener(gateway, name, peers, *flags, address=None):
    address = address or free_address()
    gateway.cli("listeners", "add", "--listen", address, "--service", name, "--peer", peers, *flags)
    return address


def given_out(gateway, name, peer):
    """{instance ID: the address that clients are told}, for those that have a port."""
    services = [entry["Service"] for entry in gateway.entries(name, peer)]
    return {each["ID"]: f"{each['Address']}:{each['Port']}" for each in services if each["Port"]}
