"""Who may call the API: the guards against web pages, tokens and TLS."""

import contextlib
import http.client
import json
import ssl

import pytest

from support.gateway import bulk
from support.ports import free_address
from support.raw_http import RawClient, metrics_in
from support.tokens import secret
from support.waiting import wait_for

NODE = {"Node": "a", "Address": "192.0.2.1"}


@pytest.fixture
def token_flags(tmp_path):
    for name in ("admin", "read"):
        (tmp_path / name).write_text(secret(f"the-{name}-secret") + "\n")
    return ["--admin-token-file", tmp_path / "admin", "--read-token-file", tmp_path / "read"]


def test_a_web_page_cannot_call_a_gateway_without_tokens(east):
    def status(**headers):
        return east.http("PUT", "/v1/catalog/register", NODE, headers).status

    for origin in ("https://example.com", "null", "http://127.0.0.1:1", f"http://{east.http_address}.example.com"):
        assert status(Origin=origin) == 403
    for host in ("example.com", "localhost.example.com", "127.0.0.1.example.com:80", ""):
        assert status(Host=host) == status(Host=host, Origin=f"http://{host}") == 403
    assert east.get("/v1/catalog/node/a") is None
    for host in ("localhost", "LOCALHOST:80", "[::1]:8500", east.http_address):
        assert status(Host=host) == status(Host=host, Origin=f"http://{host}") == 200


def test_each_token_gives_its_own_rights(gateway, token_flags):
    east = gateway("east", *token_flags)

    def statuses(headers, query=""):
        return (east.http("GET", f"/v1/catalog/nodes{query}", None, headers).status,
                east.http("PUT", f"/v1/catalog/register{query}", NODE, headers).status)

    assert statuses({}) == statuses({"X-Consul-Token": ""}) == statuses({"X-Consul-Token": "the-admin"}) == (403, 403)
    for token, expected in (("the-read-secret", (200, 403)), ("the-admin-secret", (200, 200))):
        assert statuses({"X-Consul-Token": token}) == expected
        assert statuses({"Authorization": f"Bearer {token}", "Host": "gateway.example.com"}) == expected
        assert statuses({}, f"?token={token}") == expected
    assert statuses({"X-Consul-Token": "the-admin-secret", "Origin": "https://example.com"}) == (403, 403)
    assert east.http("GET", "/metrics").status == 403
    assert east.http("GET", "/v1/status/leader").json() == east.address


def test_a_stranger_is_refused_before_its_body_is_read(gateway, token_flags, cleanup):
    client = RawClient(gateway("east", *token_flags).http_address)
    cleanup.callback(client.close)
    assert client.ask("/v1/catalog/register", "PUT", "Content-Length: 1000000").reply().status == 403


def test_sighup_rereads_the_tokens(gateway, token_flags, tmp_path):
    east = gateway("east", *token_flags)
    (tmp_path / "read").write_text("another-secret")
    east.reload()
    wait_for(lambda: east.http("GET", "/v1/catalog/nodes?token=another-secret").status, 200)
    assert east.http("GET", "/v1/catalog/nodes?token=the-read-secret").status == 403


@pytest.mark.parametrize("contents, cause", [("\n", "one token"), ("the-admin-secret", "same token")])
def test_a_bad_token_file_stops_the_start(gateway, token_flags, tmp_path, contents, cause):
    (tmp_path / "read").write_text(contents)
    east = gateway("east", *token_flags, ready=False)
    assert east.wait() != 0 and cause in east.log()


def test_an_open_address_needs_tokens(gateway):
    east = gateway("east", "--http", free_address().replace("127.0.0.1", "0.0.0.0"), ready=False)
    assert east.wait() != 0 and "--admin-token-file" in east.log()


def test_tls_serves_requests_and_frees_those_that_leave(gateway, authority):
    leaf = authority.issue("localhost")
    east = gateway("east", "--http-cert", leaf.cert_file, "--http-key", leaf.key_file, ready=False)
    context = ssl.create_default_context(cafile=authority.file)

    def send(path, method="GET", body=None):
        connection = http.client.HTTPSConnection("localhost", east.http_address.split(":")[1], context=context)
        connection.request(method, path, body)
        return connection

    def figures():
        try:
            return metrics_in(send("/metrics").getresponse().read().decode())
        except ConnectionRefusedError:
            return {}

    assert wait_for(lambda: figures().get('certificate_expiry_timestamp_seconds{listener="http"}'))
    assert send("/v1/catalog/register", "PUT", bytes(5 << 20)).getresponse().status == 413
    waiting = send("/v1/catalog/nodes?index=999999")
    wait_for(lambda: figures()["http_blocking_queries"], 1)
    waiting.close()
    wait_for(lambda: figures()["http_blocking_queries"], 0)
    with pytest.raises((ConnectionError, http.client.HTTPException)):
        east.http("GET", "/v1/status/leader")


@pytest.mark.parametrize("size", [100, 100_000])
def test_of_a_repeated_token_header_the_first_counts(gateway, token_flags, cleanup, size):
    east, body = gateway("east", *token_flags), json.dumps(NODE).ljust(size)
    for name in ("X-Consul-Token:", "Authorization: Bearer"):
        for tokens, status in [(("the-admin-secret", "wrong"), 200), (("wrong", "the-admin-secret"), 403)]:
            client = cleanup.enter_context(contextlib.closing(RawClient(east.http_address)))
            client.ask("/v1/catalog/register", "PUT", f"Content-Length: {size}", *(f"{name} {each}" for each in tokens))
            if status == 200 or size == 100:  # A large body is refused before it is sent.
                client.send(body)
            assert client.reply().status == status


def test_a_request_in_absolute_form_is_judged_by_the_host_in_its_url(east, cleanup):
    client = cleanup.enter_context(contextlib.closing(RawClient(east.http_address)))
    for url, status in [(f"http://{east.http_address}/v1/catalog/nodes?passing", 200), ("HTTP://localhost?a", 302),
                        ("http://example.com/v1/catalog/nodes", 403), ("http://localhost@example.com/", 400),
                        ("ftp://localhost/", 400), ("https://[::1]:8500/v1/status/peers", 200)]:
        assert client.ask(url).reply().status == status, url


def test_revoking_a_token_ends_its_parked_query_and_its_reply(gateway, token_flags, cleanup):
    east, admin = gateway("east", *token_flags), {"X-Consul-Token": "the-admin-secret"}

    def ask(path, token):
        client = cleanup.enter_context(contextlib.closing(RawClient(east.http_address)))
        return client.ask(path, "GET", f"X-Consul-Token: {token}")

    def command(*words):
        return east.cli(*words, "--token-file", token_flags[1]).stdout.strip()

    for n in range(6):
        east.http("PUT", "/v1/catalog/register",
                  NODE | {"Service": {"Service": "db", "ID": f"db-{n}", "Tags": bulk(3 << 20)}}, admin).json()
    tokens = [secret(command("token", "create", "--name", name, "--register", "web")) for name in ("gone", "kept")]
    waiting = [ask("/v1/health/service/web?index=999999", token) for token in tokens]
    reading = [ask("/v1/health/service/db", token) for token in tokens]
    wait_for(lambda: metrics_in(east.http("GET", "/metrics", None, admin).text)["http_blocking_queries"], 2)
    wait_for(lambda: all(client.has_input() for client in reading))
    command("token", "revoke", "--name", "gone")
    assert waiting[0].reply().status == 403
    with pytest.raises(ConnectionResetError):
        reading[0].reply()
    assert (len(reading[1].reply().json()), waiting[1].has_input()) == (6, False)
