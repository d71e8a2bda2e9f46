"""How commands make their HTTP requests, whatever the server is."""

import socket
import ssl
import subprocess

import pytest

from support.gateway import BINARY, run
from support.own_network import in_own_network
from support.ports import free_address
from support.waiting import PATIENCE
from support.web import WebApp

PATH = "/v1/peerings"


@pytest.fixture
def server(cleanup):
    """server(**options) starts a WebApp that has no peerings."""
    def start(**options):
        app = WebApp(**options)
        cleanup.callback(app.close)
        app.routes[PATH] = lambda request: request.reply(200, "[]", **{"Content-Type": "application/json"})
        return app

    return start


def ask(address, *flags, **options):
    return run("peering", "list", "--format", "json", "--http-addr", address, *flags, **options)


def test_a_certificate_is_presented(server, authority):
    app, own = server(identity=authority.issue("127.0.0.1")), authority.issue("operator.invalid")
    app.socket.context.load_verify_locations(authority.file)
    app.socket.context.verify_mode = ssl.CERT_REQUIRED
    trust = "--ca-file", authority.file

    assert "no answer" in ask(app.address, *trust, status=1).stderr
    assert ask(app.address, *trust, "--client-cert", own.cert_file, "--client-key", own.key_file).stdout == "[]\n"
    assert "give both" in ask(app.address, "--client-cert", own.cert_file, status=1).stderr
    other_key = authority.issue("other.invalid").key_file
    assert "does not belong" in ask(app.address, "--client-cert", own.cert_file, "--client-key", other_key,
                                    status=1).stderr


@pytest.mark.parametrize("names, validity, cause", [
    (["other.invalid"], {}, "wrong name: it is not for 127.0.0.1"),
    (["127.0.0.1"], {"ends": -60}, "has expired"),
    (["127.0.0.1"], {"starts": 3600}, "not yet valid"),
])
def test_a_refused_certificate_is_explained(server, authority, names, validity, cause):
    app = server(identity=authority.issue(*names, **validity))
    assert cause in ask(app.address, "--ca-file", authority.file, status=1).stderr
    assert not app.seen


def test_the_systems_roots_count_only_without_a_ca_file(server, authority, tmp_path):
    app, system = server(identity=authority.issue("127.0.0.1")), {"SSL_CERT_FILE": str(authority.file)}
    other = type(authority)(tmp_path)
    assert "unknown root" in ask(app.url, status=1).stderr
    assert ask(app.url, env=system).stdout == "[]\n"
    assert "unknown root" in ask(app.url, "--ca-file", other.file, env=system, status=1).stderr


def test_an_ordinary_servers_ciphers_will_do(server, authority):
    app = server(identity=authority.issue("127.0.0.1"))
    app.socket.context.maximum_version = ssl.TLSVersion.TLSv1_2
    app.socket.context.set_ciphers("ECDHE-ECDSA-AES128-SHA256")
    assert ask(app.url, "--ca-file", authority.file).stdout == "[]\n"


def test_an_early_reply_is_passed_over(server):
    app = server()
    answer = app.routes[PATH]
    app.routes[PATH] = lambda request: (request.wfile.write(b"HTTP/1.1 103 Early Hints\r\nA: b\r\n\r\n"),
                                        answer(request))
    assert ask(app.address).stdout == "[]\n"


def test_neither_a_proxy_nor_a_redirect_gets_the_token(server, tmp_path):
    app, other, token = server(), server(), tmp_path / "token"
    token.write_text("a-token")
    proxies = dict.fromkeys(["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"], other.url) | {
        "no_proxy": "", "NO_PROXY": ""}
    assert ask(app.address, "--token-file", token, env=proxies).stdout == "[]\n"
    app.routes[PATH] = lambda request: request.reply(307, Location=other.url + PATH)
    assert "HTTP 307" in ask(app.address, "--token-file", token, status=1).stderr
    assert [seen.headers["X-Consul-Token"] for seen in app.seen] == ["a-token"] * 2
    assert not other.seen


@pytest.mark.parametrize("reply, cause", [
    (b"", "closed before a whole reply"),
    (b"SSH-2.0-other\r\n\r\n", "not valid HTTP"),
    (b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\n[]", "closed before a whole reply"),
    (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n[]\r\n", "closed before a whole reply"),
    (b"HTTP/1.1 103 Early Hints\r\n\r\n", "closed before a whole reply"),
    (b"HTTP/1.1 103 Early Hints\r\n\r\n" * 5000, "headers are too long"),
], ids=["nothing", "other", "short", "unfinished", "only-early", "endless-early"])
def test_half_a_reply_is_a_failure(server, reply, cause):
    app = server()
    app.routes[PATH] = lambda request: request.wfile.write(reply)
    assert cause in ask(app.address, status=1).stderr


def test_a_closed_port_is_explained():
    assert "cannot connect: Connection refused" in ask(free_address(), status=1).stderr


def test_dots_are_a_name_like_any_other(server):
    app = server()
    run("peering", "read", "--name", "..", "--http-addr", app.address, status=None)
    assert [seen.path for seen in app.seen] == ["/v1/peering/.."]


def with_files_in_etc(folder, **files):
    """A wrapper under which a program finds these texts in /etc."""
    for name, text in files.items():
        (folder / name).write_text(text)
    mounts = "".join(f"mount --bind {folder / name} /etc/{name} && " for name in files)
    return ["unshare", "--mount", "sh", "-c", mounts + 'exec "$@"', "sh"]


@in_own_network
def test_each_address_of_a_name_is_tried(server, tmp_path):
    app = server()
    wrapper = with_files_in_etc(tmp_path, **{
        "hosts": "::1 api.invalid\n127.0.0.1 api.invalid\n", "host.conf": "multi on\n"})
    command = [*wrapper, BINARY, "peering", "list", "--http-addr", f"api.invalid:{app.server_port}"]
    assert subprocess.run(command, capture_output=True, timeout=PATIENCE).returncode == 0
    assert [seen.headers["Host"] for seen in app.seen] == [f"api.invalid:{app.server_port}"]


@in_own_network
def test_a_resolver_that_hangs_holds_up_neither_the_gateway_nor_its_stop(gateway, tmp_path):
    wrapper = with_files_in_etc(tmp_path, **{"resolv.conf": "nameserver 127.0.0.1\noptions timeout:30 attempts:5\n"})
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 53))
        silent.settimeout(PATIENCE)
        east = gateway("east", wrapper=wrapper)
        east.put("/v1/agent/service/register", {"Name": "web", "Check": {"HTTP": "http://web.invalid", "Interval": "1s",
                                                                         "Timeout": "10m"}})
        assert b"\x03web\x07invalid" in silent.recv(512)
        assert east.health("web") == {"web": "critical"}
        east.stop()
