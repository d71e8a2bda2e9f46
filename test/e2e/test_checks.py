"""Health checks against real servers."""

import contextlib
import itertools
import operator
import os
import resource
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from support.ports import endpoint, free_address
from support.waiting import stays, wait_for
from support.web import WebApp
from test_names import with_file_at


@pytest.fixture
def web_app(cleanup):
    return lambda **options: cleanup.enter_context(contextlib.closing(WebApp(**options)))


@pytest.fixture
def app(web_app):
    return web_app()


def add(gateway, name, **check):
    schedule = {} if "TTL" in check else {"Interval": "100ms"}
    gateway.put("/v1/agent/service/register", {"Name": name, "Check": schedule | check})


def read(gateway, name):
    return gateway.get("/v1/agent/checks")[f"service:{name}"]


def expect(gateway, name, status, output=""):
    def observe():
        check = read(gateway, name)
        return check["Status"], output if output in check["Output"] else check["Output"]

    wait_for(observe, (status, output))


def wait_for_probes(app, count):
    goal = len(app.seen) + count
    wait_for(lambda: len(app.seen) >= goal)


def test_tcp_follows_the_port(east):
    address = free_address()
    add(east, "db", TCP=address.replace("127.0.0.1", "localhost"))
    expect(east, "db", "critical", "cannot connect")
    with socket.create_server(endpoint(address), backlog=1024):
        expect(east, "db", "passing")
    expect(east, "db", "critical")


def test_http_follows_the_status(east, app):
    add(east, "web", HTTP=f"http://localhost:{app.server_port}/")
    expect(east, "web", "passing", "200 ok")
    for code, body, status, output in [(429, "slow\r\n down\n", "warning", "429 slow down"),
                                       (503, "no disk", "critical", "503 no disk"),
                                       (204, "", "passing", "204"), (304, "", "critical", "304")]:
        app.routes["/"] = operator.methodcaller("reply", code, body)
        expect(east, "web", status, output)
    add(east, "web", HTTP=f"http://{free_address()}/")
    expect(east, "web", "critical", "Connection refused")


def test_http_sends_what_was_defined_and_shows_no_secret(east, app):
    add(east, "web", HTTP=f"http://me:hunter2@{app.address}/health?key=hunter2", Method="POST", Body="ping",
        Header={"X-Two": ["a", "b"], "Host": ["shop.invalid"]})
    expect(east, "web", "passing")
    seen = app.seen[0]
    assert (seen.method, seen.path, seen.body) == ("POST", "/health?key=hunter2", b"ping")
    assert (seen.headers.get_all("X-Two"), seen.headers.get_all("Host")) == (["a", "b"], ["shop.invalid"])
    assert seen.headers["Authorization"] == "Basic bWU6aHVudGVyMg=="
    assert "hunter2" not in east.http("GET", "/v1/health/service/web").text + east.log()


def test_http_follows_redirects_without_its_headers(east, app, web_app):
    other = web_app(body="arrived")
    app.routes = {"/a/start": lambda request: request.reply(307, Location="next"),
                  "/a/next": lambda request: request.reply(302, "moved", Location=f"{other.url}/end"),
                  "/loop": lambda request: request.reply(301, Location="/loop")}
    add(east, "moved", HTTP=f"{app.url}/a/start", Method="POST", Header={"X-Key": ["private"]})
    add(east, "loop", HTTP=f"{app.url}/loop", Interval="1h")
    add(east, "fixed", HTTP=f"{app.url}/a/start", DisableRedirects=True)
    expect(east, "moved", "passing", "200 arrived")
    expect(east, "loop", "critical", "redirects")
    expect(east, "fixed", "critical", "307")
    second = next(seen for seen in app.seen if seen.path == "/a/next")
    assert (second.method, second.headers["X-Key"]) == ("POST", "private")
    assert {(seen.method, seen.headers["X-Key"]) for seen in other.seen} == {("GET", None)}


def test_http_passes_over_interim_replies_and_resolves_dot_segments(east, app):
    def hints(request):
        request.wfile.write(b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n")
        request.reply(200, "after hints")

    app.status = 404
    app.routes = {"/hints": hints, "/a/b/start": lambda request: request.reply(302, Location="../ok"),
                  "/a/ok": lambda request: request.reply(200, "resolved")}
    add(east, "hints", HTTP=f"{app.url}/hints")
    add(east, "dots", HTTP=f"{app.url}/a/b/start")
    expect(east, "hints", "passing", "200 after hints")
    expect(east, "dots", "passing", "200 resolved")


def test_http_uses_no_proxy_and_follows_no_other_scheme(gateway, app, web_app, tmp_path):
    proxy = web_app()
    east = gateway("east", env=dict.fromkeys(["http_proxy", "HTTP_PROXY", "ALL_PROXY"], proxy.url) | {"no_proxy": ""})
    (tmp_path / "private").write_text("private")
    app.routes = {"/file": lambda request: request.reply(302, Location=f"file://{tmp_path}/private"),
                  "/ftp": lambda request: request.reply(302, Location=f"ftp://{proxy.address}/")}
    for name in ("direct", "file", "ftp"):
        add(east, name, HTTP=f"{app.url}/{name}")
    expect(east, "direct", "passing")
    expect(east, "file", "critical", "cannot follow a redirect")
    expect(east, "ftp", "critical", "http:// or https://")
    assert proxy.seen == []


def test_http_takes_the_hosts_that_consuls_users_write(east, app):
    for name, host in {"bracketed": "[127.0.0.1]", "none": ""}.items():
        add(east, name, HTTP=f"http://{host}:{app.server_port}/", Method="options")
        expect(east, name, "passing")
    assert {seen.method for seen in app.seen} == {"OPTIONS"}
    reply = east.http("PUT", "/v1/agent/check/register",
                      {"Name": "a", "HTTP": app.url, "Method": "GTE", "Interval": "1s"})
    assert reply.status == 400 and "HTTP method" in reply.text


def test_a_resolver_that_hangs_delays_only_the_checks_that_need_it(gateway, app, tmp_path):
    os.mkfifo(hosts := tmp_path / "hosts")  # Whoever opens it waits for a writer.
    east = gateway("east", wrapper=with_file_at("/etc/hosts", hosts))
    add(east, "named", HTTP=f"http://localhost:{app.server_port}/", Timeout="200ms")
    expect(east, "named", "critical", "no answer within 200ms")
    add(east, "direct", HTTP=app.url)
    expect(east, "direct", "passing")
    east.stop()


def test_a_server_needs_none_of_a_peers_ciphers(east, authority, web_app):
    old = web_app(identity=authority.issue("shop.invalid"))
    old.socket.context.maximum_version = ssl.TLSVersion.TLSv1_2
    old.socket.context.set_ciphers("ECDHE-ECDSA-AES128-SHA256:ECDHE-RSA-AES128-SHA256")
    add(east, "http", HTTP=old.url, TLSSkipVerify=True)
    add(east, "tcp", TCP=old.address, TCPUseTLS=True, TLSSkipVerify=True)
    expect(east, "http", "passing")
    expect(east, "tcp", "passing")


def test_http_bears_servers_that_misbehave(east, app, cleanup):
    over = threading.Event()
    cleanup.callback(over.set)

    def send(first, again=None):
        def route(request):
            request.wfile.write(first)
            while again and not over.is_set():
                request.wfile.write(again * 1000)
        return route

    ok, chunked = b"HTTP/1.1 200 OK\r\n", b"Transfer-Encoding: chunked\r\n\r\n"
    cases = {
        "silent": (lambda _: over.wait(), "critical", "no answer within 2s"),
        "closed": (send(b""), "critical", "closed"),
        "garbage": (send(b"SSH-2.0\r\n\r\n"), "critical", "not valid HTTP"),
        "cut": (send(ok + b"Content-Length: 10\r\n\r\nhalf"), "critical", "closed"),
        "headers": (send(ok, b"A: b\r\n"), "critical", "too long"),
        "endless": (send(ok + b"\r\n", b"\x1b\xff"), "passing", "200 ?"),
        "chunks": (send(ok + chunked, b"1\r\nx\r\n"), "passing", "200 xxx"),
        "huge-chunk": (send(ok + chunked + b"7fffffff\r\n", b"x"), "passing", "200"),
        "endless-size": (send(ok + chunked, b"0"), "critical", "not valid HTTP"),
        "huge": (send(ok + b"Content-Length: 9999999999\r\n\r\n", b"x"), "passing", "200"),
    }
    for name, (route, _, _) in cases.items():
        app.routes[f"/{name}"] = route
        add(east, name, HTTP=f"{app.url}/{name}", Interval="1h", Timeout="2s" if name == "silent" else "30s")
    for name, (_, status, output) in cases.items():
        expect(east, name, status, output)
        assert len(read(east, name)["Output"].encode()) <= 4096


def test_tls_is_verified_unless_told_otherwise(gateway, authority, web_app, app):
    east = gateway("east", env={"SSL_CERT_FILE": str(authority.file)})
    stranger = gateway("west")
    secure = web_app(identity=authority.issue("shop.invalid"))
    for kind in ({"HTTP": secure.url}, {"TCP": secure.address, "TCPUseTLS": True}):
        name = next(iter(kind))
        add(east, name, **kind)
        expect(east, name, "critical", "wrong name")
        add(east, name, **kind, TLSServerName="shop.invalid")
        expect(east, name, "passing")
        add(stranger, name, **kind, TLSServerName="shop.invalid")
        expect(stranger, name, "critical", "unknown root; replace it, or set tls_server_name")
        add(stranger, name, **kind, TLSSkipVerify=True)
        expect(stranger, name, "passing")
    add(east, "plain", HTTP=f"https://{app.address}")
    add(east, "closed", HTTP=f"https://{free_address()}")
    expect(east, "plain", "critical", "TLS")
    expect(east, "closed", "critical", "Connection refused")


def test_grpc_asks_the_standard_health_service(east, authority, cleanup):
    serving, not_serving = b"\x08\x01", b"\x08\x02"
    replies = {b"": serving, b"\x0a\x04shop": serving}

    def check(request, context):
        return replies.get(request) or context.abort(grpc.StatusCode.NOT_FOUND, "no such service")

    identity, plain, secure = authority.issue("localhost"), free_address(), free_address()
    server = grpc.server(ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler(
        "grpc.health.v1.Health", {"Check": grpc.unary_unary_rpc_method_handler(check)})])
    server.add_insecure_port(plain)
    server.add_secure_port(secure, grpc.ssl_server_credentials([(identity.key.encode(), identity.chain.encode())]))
    server.start()
    cleanup.callback(server.stop, None)

    add(east, "whole", GRPC=plain)
    add(east, "shop", GRPC=f"{secure}/shop", GRPCUseTLS=True, TLSSkipVerify=True)
    add(east, "untrusted", GRPC=secure, GRPCUseTLS=True)
    add(east, "absent", GRPC=f"{plain}/absent")
    expect(east, "whole", "passing")
    expect(east, "shop", "passing")
    expect(east, "untrusted", "critical", "SSL_CERT_FILE")
    expect(east, "absent", "critical", "NOT_FOUND: no such service")
    replies[b"\x0a\x04shop"] = not_serving
    expect(east, "shop", "critical", "NOT_SERVING")
    server.stop(None)
    expect(east, "whole", "critical", "cannot connect")


def test_thresholds_ride_out_single_failures(east, app):
    add(east, "web", HTTP=f"{app.url}/", FailuresBeforeWarning=2, FailuresBeforeCritical=1000)
    expect(east, "web", "passing")
    index, statuses = east.http("GET", "/v1/health/service/web").index, itertools.cycle([500, 200])
    app.routes["/"] = lambda request: request.reply(next(statuses), "ok")
    wait_for_probes(app, 6)
    assert east.http("GET", "/v1/health/service/web").index == index
    app.routes["/"] = lambda request: request.reply(500)
    expect(east, "web", "warning", "500")


def test_nothing_is_written_while_the_status_holds(east, app):
    app.routes["/"] = lambda request: request.reply(200, f"request {len(app.seen)}")
    add(east, "web", HTTP=app.url)
    add(east, "job", TTL="1h")
    east.put("/v1/agent/check/pass/service:job")
    expect(east, "web", "passing")

    def files():
        return {path: path.stat().st_mtime_ns for path in east.data_dir.iterdir()}

    before = files()
    wait_for_probes(app, 5)
    east.put("/v1/agent/check/pass/service:job")
    assert files() == before


def test_a_ttl_runs_out_unless_it_is_renewed(east):
    def renewed():
        status = read(east, "job")["Status"]
        east.put("/v1/agent/check/pass/service:job")
        return status

    add(east, "job", TTL="3s", Status="passing")
    stays(renewed, "passing", seconds=3.5)
    expect(east, "job", "critical", "TTL of 3s")


@pytest.mark.slow
def test_a_service_is_deregistered_after_a_minute_at_least_since_it_last_registered(east, app):
    closed = free_address()
    add(east, "db", TCP=closed, DeregisterCriticalServiceAfter="1s")
    add(east, "restarted", TCP=closed, DeregisterCriticalServiceAfter="1s")
    add(east, "job", TTL="100ms", Status="passing", DeregisterCriticalServiceAfter="100ms")
    add(east, "web", HTTP=app.url, DeregisterCriticalServiceAfter="300ms", SuccessBeforePassing=6)
    add(east, "kept", TCP=closed)
    stays(east.services, {"db", "restarted", "job", "web", "kept"}, seconds=15)
    add(east, "restarted", TCP=closed, DeregisterCriticalServiceAfter="1s")
    wait_for(east.services, {"restarted", "web", "kept"}, timeout=90)
    wait_for(east.services, {"web", "kept"})


def test_a_service_that_is_still_starting_is_not_deregistered(east):
    add(east, "db", TCP=free_address(), DeregisterCriticalServiceAfter="100ms")
    expect(east, "db", "critical", "cannot connect")
    stays(east.services, {"db"})


def test_registering_again_restarts_a_ttl(east):
    def registered():
        """What the last round left."""
        found = east.health("job")
        add(east, "job", TTL="3s", Status="passing")
        return found

    registered()
    stays(registered, {"job": "passing"}, seconds=4)
    expect(east, "job", "critical")


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_ttl_runs_on_while_the_gateway_is_down(east, end):
    add(east, "long", TTL="1h", Status="passing")
    add(east, "short", TTL="4s")
    east.put("/v1/agent/check/pass/service:short")
    ran_out = time.monotonic() + 4
    getattr(east, end)()
    wait_for(lambda: time.monotonic() > ran_out)
    east.start()
    # This write is behind the one that the start made, and far sooner than a whole TTL.
    east.put("/v1/agent/check/register", {"Name": "later", "ServiceID": "long", "TTL": "1h", "Status": "passing"})
    assert (east.health("short"), east.health("long")) == ({"short": "critical"}, {"long": "passing"})


def test_a_new_note_on_a_passing_check_wakes_nobody(east):
    add(east, "job", TTL="1h")
    east.put("/v1/agent/check/pass/service:job?note=first")
    index = east.http("GET", "/v1/health/service/job").index
    east.put("/v1/agent/check/pass/service:job?note=second")
    assert (east.http("GET", "/v1/health/service/job").index, read(east, "job")["Output"]) == (index, "second")
    for note in ("slow", "slower"):
        east.put(f"/v1/agent/check/warn/service:job?note={note}")
        assert east.get("/v1/health/checks/job")[0]["Output"] == note


def test_checks_resume_after_a_crash_and_stop_when_removed(east, app):
    add(east, "web", HTTP=app.url)
    expect(east, "web", "passing")
    add(east, "job", TTL="2s", Status="passing")
    east.kill()
    app.status = 500
    east.start()
    expect(east, "web", "critical", "500")
    expect(east, "job", "critical", "TTL")

    east.put("/v1/agent/service/deregister/web")
    add(east, "clock", HTTP=f"{app.url}/clock")
    wait_for_probes(app, 3)
    app.seen.clear()
    wait_for_probes(app, 3)
    assert {seen.path for seen in app.seen} == {"/clock"}


def test_thousands_of_checks_share_a_bounded_number_of_sockets(east, app):
    release = threading.Event()
    app.routes["/"] = lambda request: release.wait() and request.reply(200)
    east.put("/v1/agent/service/register", {
        "Name": "web", "Checks": [{"HTTP": app.url, "Interval": "1h", "Timeout": "5m"}] * 2000})
    try:
        wait_for(lambda: len(app.seen), 512)
        stays(lambda: len(app.seen), 512, seconds=0.3)
    finally:
        release.set()
    wait_for(lambda: len(app.seen), 2000, timeout=120)
    wait_for(lambda: east.health("web"), {"web": "passing"})


@pytest.mark.slow
def test_checks_with_long_timeouts_cannot_stop_the_others(east, app, cleanup):
    over = threading.Event()
    cleanup.callback(over.set)
    app.routes["/"] = lambda _: over.wait()
    east.put("/v1/agent/service/register", {
        "Name": "silent", "Checks": [{"HTTP": app.url, "Interval": "1h", "Timeout": "24h"}] * 512})
    wait_for(lambda: len(app.seen), 512)
    add(east, "dead", TCP=free_address(), Status="passing")
    wait_for(lambda: east.health("dead"), {"dead": "critical"}, timeout=60)
    assert any("other checks waited" in check["Output"] for check in east.get("/v1/agent/checks").values())


def test_a_want_of_descriptors_fails_no_check(east, app):
    add(east, "web", HTTP=app.url)
    add(east, "db", TCP=app.address)
    expect(east, "web", "passing")
    expect(east, "db", "passing")
    index = east.http("GET", "/v1/agent/checks").index

    limits = resource.prlimit(east.child.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(east.child.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    wait_for(lambda: east.log().count("health checks must wait") >= 2)
    resource.prlimit(east.child.pid, resource.RLIMIT_NOFILE, limits)
    wait_for_probes(app, 2)
    assert east.http("GET", "/v1/agent/checks").index == index


def test_checks_do_not_race_for_the_last_descriptors(east, app):
    _, most = resource.prlimit(east.child.pid, resource.RLIMIT_NOFILE)
    few = len(os.listdir(f"/proc/{east.child.pid}/fd")) + 4
    resource.prlimit(east.child.pid, resource.RLIMIT_NOFILE, (few, most))
    east.put("/v1/agent/service/register", {
        "Name": "db", "Checks": [{"TCP": app.address, "Interval": "1h", "Status": "passing"}] * 40})
    wait_for(lambda: "health checks must wait" in east.log() or "is critical" in east.log())
    resource.prlimit(east.child.pid, resource.RLIMIT_NOFILE, (most, most))
    wait_for(lambda: {check["Output"] for check in east.get("/v1/agent/checks").values()},
             {f"TCP {app.address}: connected"})


def test_a_member_runs_its_own_checks_through_a_loss_of_etcd(start_cluster, etcd, app):
    leader, follower = start_cluster("east", etcd, size=2)
    add(follower, "web", HTTP=app.url)
    wait_for(lambda: leader.health("web"), {"web": "passing"})
    assert leader.get("/v1/agent/checks").keys().isdisjoint({"service:web"})

    etcd.kill()
    app.status = 429
    wait_for_probes(app, 3)
    etcd.start()
    wait_for(lambda: leader.health("web"), {"web": "warning"}, timeout=60)
