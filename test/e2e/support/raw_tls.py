"""TLS 1.2 record by record, for a client that no TLS library would agree to be."""

import hmac
import socket
import ssl
import struct

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from support.ports import endpoint
from support.raw_http2 import tls_client
from support.waiting import PATIENCE

HANDSHAKE = 22
_VERSION = 0x0303
_RANDOM_OF_HELLO = slice(11, 43)


def _key_block(master, seed):
    """RFC 5246, section 6.3: the client's key, the server's key, then the client's salt."""
    seed = b"key expansion" + seed
    first = hmac.digest(master, seed, "sha256")
    second = hmac.digest(master, first, "sha256")
    return b"".join(hmac.digest(master, link + seed, "sha256") for link in (first, second))


class RawTlsClient:
    """Lets the ssl module shake hands, and then writes records itself."""

    def __init__(self, address, key_log):
        context = tls_client()
        context.maximum_version, context.keylog_filename = ssl.TLSVersion.TLSv1_2, key_log
        context.set_ciphers("ECDHE-ECDSA-AES128-GCM-SHA256")
        self.socket = socket.create_connection(endpoint(address), PATIENCE)
        server_random = self._shake_hands(context)[_RANDOM_OF_HELLO]
        client_random, master = map(bytes.fromhex, key_log.read_text().split()[-2:])
        keys = _key_block(master, server_random + client_random)
        self._cipher, self._salt, self._sequence = AESGCM(keys[:16]), keys[32:36], 0

    def _shake_hands(self, context):
        """Returns all that the server sent."""
        incoming, outgoing, received = ssl.MemoryBIO(), ssl.MemoryBIO(), b""
        session = context.wrap_bio(incoming, outgoing)
        while True:
            try:
                session.do_handshake()
                return received
            except ssl.SSLWantReadError:
                self.socket.sendall(outgoing.read())
                assert (data := self.socket.recv(65536)), "the server hung up"
                incoming.write(data)
                received += data

    def send(self, kind, payload):
        self._sequence += 1
        nonce = struct.pack(">Q", self._sequence)
        sealed = nonce + self._cipher.encrypt(self._salt + nonce, payload,
                                              nonce + struct.pack(">BHH", kind, _VERSION, len(payload)))
        self.socket.sendall(struct.pack(">BHH", kind, _VERSION, len(sealed)) + sealed)
