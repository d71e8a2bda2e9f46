"""Stands between a gateway and the API server, to see its requests and to spoil them."""

import contextlib
import http.server
import json
import queue
import socket
import threading
import time
import urllib.parse
from dataclasses import dataclass

_VERBS = {"POST": "create", "PATCH": "patch", "DELETE": "delete"}
_CUT = object()


@dataclass
class Call:
    verb: str
    resource: str
    query: dict
    token: str
    at: float


def failure(code, message="spoilt by the test"):
    return {"kind": "Status", "status": "Failure", "code": code, "message": message}


class KubeRelay(http.server.ThreadingHTTPServer):
    """`calls` lists the requests. `spoil` may be a function of a Call that gives None to pass it on, or else a
    status, a body and headers to answer with. Lists come in pages of `page_size`. While `deaf`, watches lose events.
    """

    request_queue_size = 128

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.server, self.url = server, f"http://127.0.0.1:{self.server_port}"
        self.calls, self.spoil, self.page_size, self.deaf = [], None, 500, False
        self.watches = {}  # From the queue of what each is to be sent, to its resource.
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def count(self, *verbs):
        return sum(call.verb in verbs for call in self.calls)

    def tell_watches(self, data, resource=None):
        """Sends bytes, or an event. None ends them in good order."""
        for outbox, watched in list(self.watches.items()):
            if resource in (None, watched):
                outbox.put(json.dumps(data).encode() + b"\n" if isinstance(data, dict) else data)

    def cut_watches(self):
        self.tell_watches(_CUT)

    def handle_error(self, request, client_address):
        """A gateway hangs up when it likes."""

    def close(self):
        self.cut_watches()
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        relay, url = self.server, urllib.parse.urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(urllib.parse.parse_qsl(url.query))
        verb = _VERBS.get(self.command) or ("watch" if "watch" in query else "list" if "limit" in query else "get")
        resource = next(word for word in url.path.split("/") if word in ("services", "endpointslices", "events"))
        call = Call(verb, resource, query, self.headers.get("Authorization", "").removeprefix("Bearer "),
                    time.monotonic())
        relay.calls.append(call)
        if answer := relay.spoil and relay.spoil(call):
            return self.answer(*answer)
        with contextlib.closing(relay.server.connect(timeout=None)) as upstream:
            upstream.request(self.command, self.path.replace("limit=500", f"limit={relay.page_size}"), body,
                             dict(self.headers))
            reply = upstream.getresponse()
            if verb == "watch" and reply.status == 200:
                self.pass_watch(upstream, reply, resource)
            else:
                self.answer(reply.status, reply.read())

    do_POST = do_PATCH = do_DELETE = do_GET

    def answer(self, status, body, headers=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def pass_watch(self, upstream, reply, resource):
        def listen():
            with contextlib.suppress(Exception):
                for line in reply:
                    if not self.server.deaf:
                        outbox.put(line)
            outbox.put(None)

        outbox, listener = queue.Queue(), threading.Thread(target=listen, daemon=True)
        self.close_connection = True
        self.server.watches[outbox] = resource
        listener.start()
        try:
            self.send_response(200)
            self.send_header("Transfer-Encoding", "chunked")
            self.send_header("Connection", "close")
            self.end_headers()
            while isinstance(data := outbox.get(), bytes):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            if data is None:
                self.wfile.write(b"0\r\n\r\n")
        finally:
            del self.server.watches[outbox]
            upstream.sock.shutdown(socket.SHUT_RDWR)
            listener.join()

    def log_message(self, *_):
        pass
