"""One token by which many gateways pair."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from support import peer, schema
from support.gateway import leader_among, run, wait_active
from support.tokens import decode_token, encode_token, secret, secret_token, secrets_in
from support.waiting import PATIENCE, wait_for

wire = schema.load("peerstream")
OK, DENIED = grpc.StatusCode.OK, grpc.StatusCode.PERMISSION_DENIED


@pytest.fixture
def hub(gateway):
    return gateway("hub")


def enrolment(hub, uses, name="shops", **fields):
    reply = hub.http("POST", "/v1/enrolments", {"Name": name, "Peers": ["shop-*"], "Uses": uses} | fields)
    return secret_token(reply.json()["PeeringToken"])


def spent(hub):
    return sum(each["UsesSpent"] for each in hub.get("/v1/enrolments"))


def names(hub):
    return [each["Name"] for each in hub.get("/v1/peerings?brief")]


class Edge:
    """Only the exchange of an edge, so that a test can afford hundreds."""

    def __init__(self, token, name):
        self.token, self.name, self.claim = decode_token(token), name, str(uuid.uuid4())

    def exchange(self, member):
        request = wire.ExchangeRequest(peer_id=self.token["PeerID"], enrol_as=self.name,
                                       establishment_secret=self.token["EstablishmentSecret"])
        with peer.channel(member.address, self.token["CA"], self.token["ServerName"]) as channel:
            call = channel.unary_unary(f"/{peer.GRPC_SERVICE}/ExchangeSecret").future(
                request.SerializeToString(), timeout=PATIENCE, metadata=[("peerstream-claim", self.claim)])
            self.details = call.details()
            if call.code() == OK:
                reply = wire.ExchangeReply.FromString(call.result())
                self.credentials = reply.enrolled_id, secret(reply.stream_secret)
            return call.code()

    def persist(self, members, first):
        """Goes round the members until one gives a verdict."""
        def verdict(turns=iter(range(first, first + 10_000))):
            code = self.exchange(members[next(turns) % len(members)])
            return code if code in (OK, DENIED) else None

        return wait_for(verdict, timeout=4 * PATIENCE)


def test_each_edge_becomes_a_peering_of_its_own_with_the_enrolment_s_settings(gateway, hub, tmp_path):
    made = hub.cli("enrolment", "create", "--name", "shops", "--peers", "shop-*,kiosk", "--uses", "3",
                   "--import", "till", "--use-tunnels", "--meta", "chain=north")
    token = secret_token(made.stdout.strip())
    assert "for 3 gateways" in made.stderr and "shops" in run("peering", "inspect-token", token).stdout
    (tmp_path / "token").write_text(made.stdout, encoding="utf-8-sig")
    first, second = gateway("shop-1", "--peer", f"hub=@{tmp_path / 'token'}"), gateway("kiosk")
    second.cli("peering", "establish", "--name", "hub", "--peering-token", token, "--wait")
    for edge in (first, second):
        wait_active(hub, edge)
        seen = hub.peering(edge.datacenter)
        assert (seen["Enrolment"], seen["Meta"]) == ("shops", {"chain": "north"})
        assert seen["ID"] == edge.peering("hub")["PeerID"]
        assert seen["Settings"]["Import"] == ["till"] and seen["Settings"]["UseTunnels"]
        assert seen["StreamStatus"]["MutualTLS"]

    first.restart()
    second.establish("hub", token).json()
    wait_active(hub, first)
    assert "shops open shop-*, kiosk 2 of 3" in " ".join(hub.cli("enrolment", "list").stdout.split())

    hub.token("kiosk", Revoke=True)
    wait_for(lambda: second.state("hub"), "FAILING")
    assert hub.state("shop-1") == "ACTIVE"


def test_a_refused_name_spends_nothing(gateway, hub):
    token = enrolment(hub, 1)
    hub.token("shop-taken")
    for name, cause in (("partner", "not among"), ("shop-taken", "in use"), ("shop-a_b", "cannot name")):
        reply = gateway(name, node="node-" + name.replace("_", "")).establish("hub", token)
        assert reply.status == 403 and cause in reply.text
    assert (spent(hub), names(hub), hub.state("shop-taken")) == (0, ["shop-taken"], "PENDING")


def test_a_second_gateway_cannot_take_an_enrolled_name_until_it_is_freed(gateway, hub):
    token, first, second = enrolment(hub, 5), gateway("shop-1"), gateway("shop-1")
    first.establish("hub", token).json()
    wait_active(hub, first)
    assert second.establish("hub", token).status == 403 and spent(hub) == 1
    first.delete_peering("hub")
    wait_for(lambda: hub.state("shop-1"), "TERMINATED")
    second.establish("hub", token).json()
    wait_active(hub, second)
    assert spent(hub) == 2


def test_a_token_that_is_used_up_expired_revoked_or_wrong_is_refused(hub, dialer):
    def refusal(token):
        edge = Edge(token, "shop-9")
        assert edge.exchange(hub) == DENIED
        return edge.details

    one = enrolment(hub, 1, "one")
    assert "0.2" in (old := dialer(hub, one), old.try_exchange())[0].details
    assert "unknown" in refusal(encode_token(decode_token(one) | {"EstablishmentSecret": str(uuid.uuid4())}))
    assert Edge(one, "shop-1").exchange(hub) == OK
    assert "spent" in refusal(one)

    brief = enrolment(hub, 9, "brief", TTL="1ms")
    wait_for(lambda: [each["State"] for each in hub.get("/v1/enrolments")], ["expired", "used up"])
    assert "expired" in refusal(brief)

    revoked = enrolment(hub, 9, "revoked")
    hub.cli("enrolment", "revoke", "--name", "revoked")
    assert "revoked" in refusal(revoked)
    assert "revoked" in hub.cli("enrolment", "revoke", "--name", "revoked", status=1).stderr
    enrolment(hub, 9, "revoked")
    assert "revoked" in refusal(revoked)
    assert names(hub) == ["shop-1"]


def test_a_lost_answer_is_given_again_whatever_has_happened_since(hub):
    edge = Edge(enrolment(hub, 1), "shop-1")
    assert edge.exchange(hub) == OK
    first = edge.credentials
    assert (edge.exchange(hub), edge.credentials, spent(hub)) == (OK, first, 1)

    hub.cli("enrolment", "revoke", "--name", "shops")
    hub.http("POST", "/v1/connect/ca/rotate", {"Overlap": "1ms"}).json()
    wait_for(lambda: len(hub.get("/v1/connect/ca/roots")["Roots"]), 1)
    hub.restart()
    assert (edge.exchange(hub), edge.credentials) == (OK, first)
    edge.claim = str(uuid.uuid4())
    assert edge.exchange(hub) == DENIED


def test_an_edge_that_a_restore_has_lost_enrols_again_by_the_same_token(gateway, hub, tmp_path):
    token, edge = enrolment(hub, 1), gateway("shop-1")
    hub.cli("snapshot", "save", tmp_path / "saved")
    edge.establish("hub", token).json()
    wait_active(hub, edge)
    hub.cli("snapshot", "restore", "--yes", tmp_path / "saved")
    wait_for(lambda: edge.state("hub"), "FAILING")
    edge.establish("hub", token).json()
    wait_active(hub, edge)


@pytest.mark.parametrize("fields, cause", [
    ({"Name": "Shops"}, "lower-case"), ({"Peers": []}, "Peers"), ({"Peers": ["sh*p-*"]}, "sh*p"),
    ({"Uses": 0}, "Uses"), ({"Uses": "3"}, "Uses"), ({"Uses": 1 << 40}, "Uses"), ({"TTL": "0s"}, "TTL"),
    ({"Addresses": ["192.0.2.1:1"]}, "dials"), ({"Dialect": "draft"}, "draft"), ({"Use": 1}, "Use"),
])
def test_a_bad_enrolment_is_refused(hub, fields, cause):
    reply = hub.http("POST", "/v1/enrolments", {"Name": "shops", "Peers": ["shop-*"], "Uses": 1} | fields)
    assert (reply.status, hub.get("/v1/enrolments")) == (400, []) and cause in reply.text


def test_an_enrolment_keeps_to_the_limit_of_peerings_and_to_mutual_tls(gateway):
    hub = gateway("hub", "--max-peerings", "1")
    assert Edge(enrolment(hub, 9, "strict", RequireMTLS=True), "shop-1").exchange(hub) == DENIED
    token = enrolment(hub, 9)
    assert Edge(token, "shop-1").exchange(hub) == OK
    assert Edge(token, "shop-2").exchange(hub) == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert spent(hub) == 1
    assert hub.http("POST", "/v1/enrolments", {"Name": "shops", "Peers": ["*"], "Uses": 1}).status == 409


def test_the_count_is_exact_on_any_member_and_through_a_failover(start_cluster, etcd):
    members = start_cluster("hub", etcd)
    token, leader = enrolment(members[0], 200), leader_among(members)
    edges = [Edge(token, f"shop-{number}") for number in range(220)]
    with ThreadPoolExecutor(len(edges)) as pool:
        verdicts = [pool.submit(edge.persist, members, number) for number, edge in enumerate(edges)]
        wait_for(lambda: spent(leader) >= 30)
        leader.kill()
        enrolled = [edge for edge, verdict in zip(edges, verdicts) if verdict.result() == OK]

    survivor = leader_among(members)
    assert (len(enrolled), spent(survivor)) == (200, 200)
    assert {each["Name"]: each["ID"] for each in survivor.get("/v1/peerings?brief")} == {
        edge.name: edge.credentials[0] for edge in enrolled}
    assert len({edge.credentials[1] for edge in enrolled}) == 200


def test_the_audit_trail_has_the_enrolment_and_each_edge_and_no_secret(hub):
    assert Edge(enrolment(hub, 2), "shop-1").exchange(hub) == OK
    hub.cli("enrolment", "revoke", "--name", "shops")
    trail = [each for each in hub.get("/v1/audit") if each["Kind"] in ("enrolment", "peering")]
    assert [(each["Kind"], each["Name"]) for each in trail] == [
        ("enrolment", "shops"), ("peering", "shop-1"), ("enrolment", "shops")]
    assert "shop-*" in trail[0]["After"] and not trail[2]["After"]
    assert (trail[1]["Token"], trail[1]["Address"]) == ("peer shop-1", "127.0.0.1") and "shops" in trail[1]["After"]
    assert not secrets_in(json.dumps(trail)) and not secrets_in(hub.http("GET", "/v1/enrolments").text)


def test_a_restore_names_the_enrolments_that_it_would_revive(hub, tmp_path):
    tokens = {name: enrolment(hub, 1, name) for name in ("kept", "revoked", "spent")}
    hub.cli("snapshot", "save", tmp_path / "saved")
    hub.cli("enrolment", "revoke", "--name", "revoked")
    assert Edge(tokens["spent"], "shop-1").exchange(hub) == OK

    preview = hub.http("PUT", "/v1/snapshot?dry-run", (tmp_path / "saved").read_bytes()).json()
    assert {each["Name"]: each["Effect"] for each in preview["Enrolments"]} == {
        "kept": "kept", "revoked": "revived", "spent": "revived"}
    hub.cli("snapshot", "restore", "--yes", tmp_path / "saved")
    assert Edge(tokens["revoked"], "shop-2").exchange(hub) == OK
