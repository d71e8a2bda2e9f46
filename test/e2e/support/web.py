"""A small web application for checks to probe and for load balancers to reach."""

import http.server
import ssl
import threading
from collections import namedtuple

Seen = namedtuple("Seen", "method path headers body")


class WebApp(http.server.ThreadingHTTPServer):
    """Answers with `status` and `body`, unless `routes` has a function for the path. `seen` lists the requests."""

    request_queue_size = 1024

    def __init__(self, body="ok", identity=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status, self.body, self.routes, self.seen = 200, body, {}, []
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if identity else 'http'}://{self.address}"
        if identity:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(identity.cert_file, identity.key_file)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Probes hang up as soon as they have seen enough."""

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def reply(self, status, body="", **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body.encode())}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(Seen(self.command, self.path, self.headers, body))
        if route := self.server.routes.get(self.path):
            route(self)
        else:
            self.reply(self.server.status, self.server.body)

    do_POST = do_OPTIONS = do_GET

    def log_message(self, *_):
        pass
