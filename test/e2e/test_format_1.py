"""The data folder, the snapshots and the cluster that format 1 left, which every later version must open.

Never make the fixtures again, and change what is expected here only where the API itself has grown.
"""

import glob
import shutil
import socket
import time

import pytest

from support import schema
from support.etcd import Etcd
from support.gateway import ROOT, leader_among, run
from support.provisioner import api, jobs_of
from support.waiting import PATIENCE, wait_for

FIXTURES = ROOT / "test/fixtures/format-1"

# The two gateways remember each other at these addresses.
ADDRESSES = {"east": "127.84.1.1:18503", "west": "127.84.1.2:18503"}


def header():
    data = (FIXTURES / "east.snap").read_bytes()
    assert data[:12] == b"PEERSNAP\0\0\0\1"
    return schema.load("snapshot").Header.FromString(data[16:16 + int.from_bytes(data[12:16], "big")])


@pytest.fixture
def old_clock():
    """Sets the date to an hour after they were made, so that no certificate, token or tombstone has expired."""
    [library] = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    offset = header().taken_at_ms // 1000 + 3600 - int(time.time())
    return {"LD_PRELOAD": library, "FAKETIME": f"{offset:+d}", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}


@pytest.fixture
def turn():
    """Another run of the suite may be using the two addresses. An abstract socket is the lock on them."""
    def take(lock):
        try:
            lock.bind("\0peerstream-test-format-1")
        except OSError:
            return False
        return True

    with socket.socket(socket.AF_UNIX) as lock:
        wait_for(lambda: take(lock), timeout=4 * PATIENCE)
        yield


def check_catalog(east):
    assert east.services() == {"web", "probed", "api"}
    [web] = east.entries("web")
    assert (web["Node"]["Node"], web["Node"]["Address"]) == ("host-1", "192.0.2.1")
    expected = {"ID": "web-1", "Address": "192.0.2.10", "Port": 8080, "Tags": ["v1"], "Meta": {"team": "a"},
                "Weights": {"Passing": 3, "Warning": 2},
                "TaggedAddresses": {"wan": {"Address": "192.0.2.110", "Port": 443}}}
    assert {key: web["Service"][key] for key in expected} == expected
    assert east.health("web") == {"web-1": "warning"}
    assert east.http("GET", "/v1/status/peers").index >= header().index
    assert {each["Name"]: {consumer["Peer"] for consumer in each["Consumers"]}
            for each in east.get("/v1/config/exported-services/default")["Services"]} == {
        "web": {"west", "edge-*"}, "api": {"west", "unused"}}
    for peer in ("west", "hub"):
        [db] = east.entries("db", peer)
        assert (db["Service"]["Address"], db["Service"]["Port"]) == ("192.0.2.20", 5432)
        assert east.health("db", peer) == {"db-1": "warning"}


def check_peerings(east):
    peerings = {each["Name"]: each for each in east.get("/v1/peerings")}
    assert {name: each["Role"] for name, each in peerings.items()} == {
        "west": "acceptor", "hub": "dialer", "unused": "acceptor", "ended": "acceptor"}
    assert (peerings["unused"]["State"], peerings["ended"]["State"]) == ("PENDING", "TERMINATED")
    hub = peerings["hub"]
    assert (hub["Meta"], hub["Settings"]["Import"], hub["Settings"]["UseWANAddresses"]) == (
        {"owner": "ops"}, ["db"], True)
    assert east.cli("ca", "roots").stdout == (FIXTURES / "roots.pem").read_text()


def check_provisioning(east, provisioner):
    desired = [{"text": path.read_text()} for path in sorted((FIXTURES / "site").iterdir())]
    again = provisioner.Provision(files=desired)
    assert again.result == api.ProvisionResponse.NO_CHANGES
    [token] = again.unconfirmed_tokens
    assert provisioner.Status(token=token) == api.StatusResponse(
        state=api.StatusResponse.RUNNING, peer_count=2, offline=["unused"])
    assert sorted((each.action, each.resource.kind, each.resource.id)
                  for each in provisioner.Plan(files=[{}]).changes) == [
        (api.Change.ACTION_REMOVE, kind, "api") for kind in (api.Resource.KIND_SERVICE, api.Resource.KIND_EXPORT)]

    assert jobs_of(east) == {"lb-1": "succeeded", "lb-2": "queued"}
    assert provisioner.log("lb-1")[0] == "reloaded"
    assert [(each.id, each.status) for each in provisioner.GetStateUpdate(job_id="lb-1")] == [
        ('terraform_data.backend["web-1"]', api.StateUpdate.COMPLETE)]
    assert provisioner.AcquireJob(task="lb").state == b"serial 7"


def check_links(east, west):
    """The keys, pins and secrets still work in both roles, and the stored probe runs."""
    wait_for(lambda: [(each.state(peer), each.stream_status(peer)["MutualTLS"])
                      for each, peer in ((east, "west"), (east, "hub"), (west, "east"), (west, "spoke"))],
             [("ACTIVE", True)] * 4)
    west.register("db", "db-1", status="critical")
    wait_for(lambda: [east.health("db", peer) for peer in ("west", "hub")], [{"db-1": "critical"}] * 2)
    assert (west.services("east"), east.services("hub")) == ({"web", "api"}, {"db"})
    west.stop()
    wait_for(lambda: east.health("probed"), {"probed": "critical"})


def test_format_1_still_opens(turn, gateway, client, old_clock, tmp_path):
    """One test for all three ways in, since they need the same two addresses."""
    def restore(name, folder):
        run("snapshot", "restore", FIXTURES / f"{name}.snap", "--yes", "--data-dir", folder, env=old_clock)

    def start(name, folder, *flags):
        return gateway(name, "--data-dir", folder, "--listen", ADDRESSES[name], *flags, node=f"{name}-1", control=True,
                       env=old_clock)

    for way in ("folder", "offline", "online"):
        folder = tmp_path / way
        restore("west", folder / "west")
        west = start("west", folder / "west")
        if way == "folder":
            shutil.copytree(FIXTURES / "data", folder / "east")
        elif way == "offline":
            restore("east", folder / "east")
        west.pause()  # So that all that east shows comes from its own records.
        east = start("east", folder / "east", "--config", FIXTURES / "east.hcl")
        if way == "online":
            east.cli("snapshot", "restore", FIXTURES / "east.snap", "--yes")

        check_catalog(east)
        check_peerings(east)
        check_provisioning(east, client(east))
        west.resume()
        check_links(east, west)
        east.stop()


def test_a_cluster_of_format_1_still_opens(turn, gateway, client, cleanup, old_clock, tmp_path):
    run("snapshot", "restore", FIXTURES / "west.snap", "--yes", "--data-dir", tmp_path / "west", env=old_clock)
    west = gateway("west", "--data-dir", tmp_path / "west", "--listen", ADDRESSES["west"], env=old_clock)
    west.pause()
    etcd = Etcd(tmp_path)
    cleanup.callback(etcd.kill)
    etcd.members[0].restore(FIXTURES / "cluster/etcd.db")
    etcd.start()
    members = []
    for node, flags in (("east-1", ["--config", FIXTURES / "east.hcl", "--listen", ADDRESSES["east"]]), ("east-2", [])):
        folder = shutil.copytree(FIXTURES / "cluster" / node, tmp_path / "folders" / node)
        members.append(gateway("east", "--data-dir", folder, "--etcd", etcd.urls, *flags, node=node, control=True,
                               env=old_clock))
    members[0].address = ADDRESSES["east"]

    leader = leader_among(members)
    follower = next(member for member in members if member is not leader)
    assert [each["Node"] for each in follower.get("/v1/cluster/members")] == ["east-1", "east-2"]
    assert follower.health("logged") == {"logged-1": "warning"}  # This is in the log, and the rest in the checkpoint.
    follower.put("/v1/catalog/deregister", {"Node": "host-2"})
    for member in members:
        check_catalog(member)
        check_peerings(member)
    check_provisioning(follower, client(follower))
    west.resume()
    check_links(follower, west)
