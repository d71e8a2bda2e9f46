"""`ca rotate`, and leaves that renew themselves."""

import ssl

import pytest

from support.dates import clock_ahead
from support.gateway import BINARY, SANITIZERS, leader_among, pair, wait_active
from support.peer import ROOTS, resource_of
from support.ports import endpoint
from support.waiting import stays, wait_for


def roots_of(gateway):
    return [root["RootCert"] for root in gateway.get("/v1/connect/ca/roots")["Roots"]]


def trusted_by(gateway, peer):
    return gateway.peering(peer.datacenter)["PeerCAPems"]


def assert_replicates(exporter, importer, service):
    exporter.export({"*": ["*"]})
    exporter.register(service)
    wait_for(lambda: importer.health(service, peer=exporter.datacenter), {service: "passing"})


@pytest.fixture(params=["acceptor", "dialer"])
def roles(request, east, west):
    """Two paired gateways, with the one that will rotate first."""
    pair(east, west)
    return (east, west) if request.param == "acceptor" else (west, east)


def test_no_link_drops_and_pins_follow(roles):
    rotating, peer = roles
    old, since = roots_of(rotating), peer.stream_status(rotating.datacenter)["ConnectedSince"]
    rotating.cli("ca", "rotate", "--wait")
    new = roots_of(rotating)
    assert len(new) == 1 and new != old
    wait_for(lambda: trusted_by(peer, rotating), new)
    assert peer.stream_status(rotating.datacenter)["ConnectedSince"] == since

    rotating.restart()
    assert_replicates(rotating, peer, "web")
    assert peer.stream_status(rotating.datacenter)["MutualTLS"]


def test_a_peer_that_was_away_for_two_rotations_recovers(roles):
    rotating, peer = roles
    peer.stop()
    for _ in range(2):
        rotating.cli("ca", "rotate", "--overlap", "10ms", "--wait")
    peer.start()
    assert_replicates(rotating, peer, "web")
    wait_for(lambda: trusted_by(peer, rotating), roots_of(rotating))


def test_a_peer_that_was_away_for_over_30_days_is_told_to_pair_again(roles, east, west):
    rotating, peer = roles
    peer.stop()
    rotating.cli("ca", "rotate", "--overlap", "0s", "--wait")
    rotating.stop()
    for each in roles:
        each.env |= clock_ahead("+31d")
        each.start()
    wait_for(lambda: "pair again" in west.stream_status("east")["LastError"])

    west.establish("east", east.token("west", Revoke=True)).json()
    wait_active(east, west)


def test_the_new_root_signs_only_once_every_peer_has_acknowledged_it(east, far):
    [old] = roots_of(east)
    far.subscribe(ROOTS).accept("roots")
    east.cli("ca", "rotate")
    both = far.expect("response", id="roots")
    assert list(resource_of(both).pems) == roots_of(east)
    stays(lambda: (len(roots_of(east)), roots_of(east)[0]), (2, old))

    far.ack(both)
    assert list(resource_of(far.accept("roots")).pems) == roots_of(east) == [resource_of(both).pems[1]]


def test_a_wait_names_the_peers_that_hold_it_up(east, west, far, gateway, spawn):
    pair(east, gateway("north"))
    pair(east, west)
    west.stop()
    east.token("west")
    east.token("unused")
    east.token("expired", TTL="1s")
    wait_for(lambda: [east.peering(name)["State"] for name in ("west", "expired")], ["FAILING"] * 2)
    far.subscribe(ROOTS).accept("roots")

    waiting = spawn(BINARY, "ca", "rotate", "--wait", env=SANITIZERS | east.client_env)
    wait_for(lambda: "Waiting for far, west. To wait less, rotate again with a shorter --overlap." in waiting.log())
    east.cli("ca", "rotate", "--overlap", "0s")
    assert waiting.wait() == 0


def test_unused_tokens_still_work(east, west, dialer):
    ours, stock = east.token("west"), east.token("far")
    east.cli("ca", "rotate", "--wait")
    west.establish("east", ours).json()
    wait_active(east, west)
    dialer(east, stock).connect()


def test_a_cluster_rotates_through_any_member(start_cluster, etcd, west):
    members = start_cluster("east", etcd, size=2)
    leader = leader_among(members)
    [follower] = [member for member in members if member is not leader]
    pair(leader, west)
    follower.cli("ca", "rotate", "--wait")
    assert_replicates(follower, west, "web")
    assert roots_of(leader) == roots_of(follower)

    leader.stop()
    leader_among(members)
    assert_replicates(follower, west, "api")


def test_reconnects_work_after_several_lifetimes_of_5_second_leaves(gateway, relay):
    east, west = (gateway(name, "--leaf-lifetime", "5s") for name in ("east", "west"))
    link = relay(east.address)
    pair(east, west, via=link)
    since, leaves = west.stream_status("east")["ConnectedSince"], set()

    def leaves_seen():
        leaves.add(ssl.get_server_certificate(endpoint(east.address)))
        return len(leaves)

    wait_for(leaves_seen, 6)
    assert west.stream_status("east")["ConnectedSince"] == since
    link.drop()
    assert_replicates(east, west, "web")
    assert east.stream_status("west")["MutualTLS"]
