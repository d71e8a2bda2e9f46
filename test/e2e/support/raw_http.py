"""HTTP on a bare socket, for requests that wait, stall, or break the rules."""

import http.client
import re
import select
import socket

from support.gateway import Reply
from support.waiting import PATIENCE


class RawClient:
    def __init__(self, address):
        host, port = address.rsplit(":", 1)
        self.socket = socket.create_connection((host, int(port)), timeout=PATIENCE)

    def send(self, data):
        self.socket.sendall(data if isinstance(data, bytes) else data.encode())
        return self

    def ask(self, path, method="GET", *headers):
        """Sends a request's head, and does not wait for the reply."""
        return self.send("\r\n".join([f"{method} {path} HTTP/1.1", "Host: localhost", *headers, "", ""]))

    def has_input(self):
        poll = select.poll()
        poll.register(self.socket, select.POLLIN)
        return bool(poll.poll(0))

    def reply(self):
        response = http.client.HTTPResponse(self.socket)
        response.begin()
        return Reply(response.status, response.headers, response.read())

    def rest(self):
        """All that comes until the gateway closes the connection."""
        return b"".join(iter(lambda: self.socket.recv(1 << 16), b""))

    def close(self):
        self.socket.close()


def metrics_in(text):
    """{series: value}, each series written as in the text but without "peerstream_"."""
    return {name: float(value) for name, value in re.findall(r"^peerstream_(.*) (\S+)$", text, re.MULTILINE)}


def metrics(gateway):
    return metrics_in(gateway.http("GET", "/metrics").text)


def parked(gateway):
    return metrics(gateway)["http_blocking_queries"]
