"""No secret or key in status, metrics or errors. Every other test checks the logs as well."""

import base64
import re

from support.gateway import pair
from support.tokens import decode_token, encode_token, secret, secrets_in
from support.waiting import wait_for


def note_stored_keys(gateway):
    stored = b"".join(path.read_bytes() for path in gateway.data_dir.rglob("*") if path.is_file())
    keys = re.findall(rb"PRIVATE KEY-----\n.{64}\n(.{64})\n", stored)
    assert keys
    for key in keys:
        secret(key.decode())


def all_that_is_shown(gateway):
    peers = [peering["Name"] for peering in gateway.get("/v1/peerings")]
    paths = ["/v1/peerings", "/metrics", "/ui", "/v1/agent/self", *(f"/v1/peering/{peer}" for peer in peers)]
    commands = [["status"], ["peering", "list"], ["ca", "roots"], ["cluster", "members"],
                *(["peering", verb, "--name", peer] for peer in peers for verb in ("read", "diagnose"))]
    return [*(gateway.http("GET", path).text for path in paths),
            *(gateway.cli(*command, status=None).stdout for command in commands)]


def test_no_view_of_a_working_or_failing_gateway_shows_one(east, west, dialer, acceptor):
    pair(east, west)
    east.token("unused")
    far = dialer(east, east.token("far"))
    far.connect()
    far.try_exchange()
    far.refusal(peer_id=far.secret)
    far.refusal(secret=far.token["EstablishmentSecret"])
    gone = acceptor()
    gone.connect(west, "gone").expect("open")
    gone.close()
    wait_for(lambda: west.state("gone"), "FAILING")
    for gateway in (east, west):
        note_stored_keys(gateway)
        assert secrets_in("\n".join(all_that_is_shown(gateway))) == []


def test_an_error_never_quotes_one(east, west, authority):
    token = east.token("west")
    fields, identity = decode_token(token), authority.issue("west")
    text, lone_secret = base64.b64decode(token), fields["EstablishmentSecret"]
    cut_in_the_secret = text[:text.index(lone_secret.encode()) + len(lone_secret)]
    tokens = [token[:-8], token + "!", base64.b64encode(cut_in_the_secret).decode(), text.decode(), lone_secret,
              encode_token(fields | {"CA": [identity.key]}), encode_token(fields | {"PeerID": 7})]
    replies = [west.establish("east", each) for each in tokens]
    replies += [east.establish("itself", token), west.establish(token, "east"),
                west.establish("east", token, ClientCA=identity.key),
                west.http("POST", "/v1/peering/establish", f'{{"PeeringToken": "{token}'.encode())]
    assert [(reply.status, secrets_in(reply.text)) for reply in replies] == [(400, [])] * len(replies)

    # run() checks what a command says on stderr.
    west.cli("peering", "establish", "--name", "east", token, status=2)
    west.cli("peering", "inspect-token", token[:-8], status=1)
