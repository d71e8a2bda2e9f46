"""HTTP/2 frame by frame, for clients that no gRPC library would agree to be."""

import socket
import ssl
import struct

import hpack

from support.peer import GRPC_SERVICE
from support.ports import endpoint
from support.waiting import PATIENCE

DATA, HEADERS, RESET, SETTINGS, PING, GOAWAY = 0, 1, 3, 4, 6, 7
END_STREAM, END_HEADERS = 1, 4
_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


def frame(kind, flags, stream, payload=b""):
    return struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, stream) + payload


def request(stream, *extra, content_type="application/grpc"):
    """The HEADERS frame that begins a StreamResources call."""
    fields = [(":method", "POST"), (":scheme", "https"), (":authority", "gateway"),
              (":path", f"/{GRPC_SERVICE}/StreamResources"), ("content-type", content_type), *extra]
    return frame(HEADERS, END_HEADERS, stream, hpack.Encoder().encode(fields, huffman=False))


def tls_client():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_ecdh_curve("prime256v1")
    context.set_alpn_protocols(["h2"])
    return context


class RawClient:
    def __init__(self, address, context=None):
        self.socket = (context or tls_client()).wrap_socket(socket.create_connection(endpoint(address), PATIENCE))
        self._reader, self._decoder = self.socket.makefile("rb"), hpack.Decoder()
        self.send(_PREFACE + frame(SETTINGS, 0, 0))

    def send(self, data):
        """False if the gateway has hung up."""
        try:
            self.socket.sendall(data)
        except (ConnectionError, ssl.SSLError):
            return False
        return True

    def frames(self):
        """Yields (kind, stream, payload) until the gateway hangs up. Headers come as a dict."""
        try:
            while len(header := self._reader.read(9)) == 9:
                kind, _, stream = struct.unpack(">BBI", header[3:])
                payload = self._reader.read(int.from_bytes(header[:3], "big"))
                yield kind, stream, dict(self._decoder.decode(payload)) if kind == HEADERS else payload
        except (ConnectionError, ssl.SSLError):
            pass

    def next(self, wanted):
        """The stream and payload of the next frame of a kind."""
        return next((stream, payload) for kind, stream, payload in self.frames() if kind == wanted)

    def close(self):
        self._reader.close()
        self.socket.close()
