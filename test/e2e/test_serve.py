"""Starting, configuring, reloading and stopping a gateway."""

import json
import re
import resource
import socket

import pytest

from support.gateway import run, wait_active
from support.ports import free_address
from support.tokens import secret
from support.waiting import PATIENCE, wait_for

EXPORTS = 'Kind = "exported-services"\nName = "default"\nServices { Name = "web"\nConsumers { Peer = "west" } }'
ENTRY = "/v1/config/exported-services/default"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "config").mkdir()
    return tmp_path / "config"


@pytest.fixture
def refusal(tmp_path):
    """refusal(*flags, status=1) is what `serve` says as it fails to start."""
    return lambda *flags, status=1: run("serve", "--data-dir", tmp_path / "refused", "--listen", free_address(),
                                        "--http", free_address(), *flags, status=status).stderr


def reload(gateway, outcome="reloaded the configuration"):
    before = gateway.log().count(outcome)
    gateway.reload()
    wait_for(lambda: gateway.log().count(outcome) > before)


@pytest.mark.parametrize("flags, complaint", [
    ("--listen 0.0.0.0:8503", "--advertise"),
    ("--http 8500", "--http: \"8500\" is not HOST:PORT"),
    ("--datacenter east.1", "letters, digits"),
    ("--max-flow-memory 1KiB", "at least 1MiB"),
    ("--tunnel-ports 9-1", "--tunnel-ports"),
    ("--datacenter=", "must not be empty"),
    ("--leaf-lifetime 10ms", "at least 1s"),
    ("--datacentre east", "did you mean --datacenter"),
    ("--max-peerings 0", "above zero"),
    ("--tls-cert a --tls-key b", "needs --tls-ca"),
    ("--node-address 192.0.2.1:80", "no port"),
    ("--peer hub", "NAME=@FILE"),
    ("--peer hub=@a --peer hub=@b", "given twice"),
    ("--failover-peers west,North", '"North" is not a peer'),
    ("--log-level loud", "debug, info, warn or error"),
])
def test_bad_flags_are_refused_before_anything_is_written(refusal, tmp_path, flags, complaint):
    assert complaint in refusal(*flags.split(), status=2)
    assert not (tmp_path / "refused").exists()


def test_what_another_gateway_holds_is_refused(gateway, refusal):
    east = gateway("east", dns=True, control=True)
    for flag, address in {"--listen": east.address, "--http": east.http_address, "--dns": east.dns_address,
                          "--control": east.control_address}.items():
        assert f"{flag}: {address} is already in use" in refusal(flag, address)
    assert "in use" in refusal("--data-dir", east.data_dir)
    east.register("web")


@pytest.mark.parametrize("flag", ["--http", "--control"])
def test_off_loopback_takes_tokens(refusal, flag):
    assert "--admin-token-file" in refusal(flag, "192.0.2.1:8500")


def test_a_flag_beats_a_variable_and_that_a_file(gateway, folder):
    (folder / "a.hcl").write_text('datacenter = "file"\nnode-address = "192.0.2.1"\nLogJSON = true\nserver = true')
    east = gateway("east", "--config", folder,
                   env={"PEERSTREAM_DATACENTER": "variable", "PEERSTREAM_NODE_ADDRESS": "192.0.2.2"})
    east.cli("services", "register", "--name", "web")
    [entry] = east.entries("web")
    assert (entry["Node"]["Datacenter"], entry["Node"]["Address"]) == ("east", "192.0.2.2")
    assert any('a.hcl:4: skipped "server"' in json.loads(line)["message"] for line in east.log().splitlines())


def test_a_data_folder_remembers_its_datacenter(east):
    def restart_as(datacenter):
        east.datacenter = datacenter
        return east.restart().get("/v1/catalog/datacenters")

    assert (restart_as(None), east.complaints()) == (["east"], [])
    assert (restart_as("north"), restart_as(None)) == (["north"], ["north"])
    [warning] = east.complaints()
    assert "was east and is now north" in warning

    east.stop()
    (east.data_dir / "datacenter").write_text("no such.name")
    assert east.start(ready=False).wait() == 1 and "give the name with --datacenter" in east.log()
    (east.data_dir / "datacenter").write_text("")
    east.datacenter = "east"
    east.start()
    assert restart_as(None) == ["east"]


def test_a_member_remembers_its_datacenter_and_a_refused_start_renames_nothing(gateway, etcd):
    member, lone = gateway("east", "--etcd", etcd.urls), gateway("edge")
    lone.stop()
    lone.datacenter, lone.flags = "east", ["--etcd", etcd.urls]
    assert lone.start(ready=False).wait() == 1
    lone.datacenter, lone.flags, member.datacenter = None, [], None
    assert [each.get("/v1/catalog/datacenters") for each in (member.restart(), lone.start())] == [["east"], ["edge"]]


def test_a_bad_file_stops_the_start_with_its_line(refusal, folder):
    (folder / "a.json").write_text('{\n"max_peerings": "many"\n}')
    assert 'a.json:2: "max_peerings"' in refusal("--config", folder)
    (folder / "a.json").write_text('{\n"listen": "8503"\n}')
    assert 'a.json:2: "listen"' in refusal("--config", folder)
    (folder / "a.json").write_text('{"require_mlts": true}')
    assert 'did you mean "require_mtls"' in refusal("--config", folder)
    (folder / "a.json").write_text('{"check": {"name": "up", "ttl": "1m", "service_id": "absent"}}')
    assert 'a.json:1: check "up" belongs to service "absent"' in refusal("--config", folder)


def test_reloading_follows_the_files_and_spares_the_rest(gateway, folder):
    (folder / "services.hcl").write_text('service "web" { check { ttl = "1h" } }\nservice "db" {}')
    (folder / "exports.hcl").write_text(EXPORTS)
    east = gateway("east", "--config", folder)
    assert east.http("GET", ENTRY).status == 200
    east.put("/v1/agent/check/pass/service:web")
    east.cli("services", "register", "--name", "other")
    assert "--config" in east.cli("services", "export", "--name", "db", "--consumer-peers", "a", status=1).stderr

    (folder / "services.hcl").write_text('service "web" { check { ttl = "1h" } }\nservice "cache" {}')
    (folder / "settings.hcl").write_text("max_import_count = 5")
    (folder / "exports.hcl").unlink()
    reload(east)
    assert east.services() == {"web", "cache", "other"}
    assert east.health("web") == {"web": "passing"}
    assert east.http("GET", ENTRY).status == 404
    assert '"max-import-count" has changed' in east.log()

    east.export({"other": ["west"]})
    east.flags = []
    assert east.restart().services() == {"other"}
    assert east.get(ENTRY)["Services"][0]["Name"] == "other"


@pytest.mark.parametrize("bad, complaint", [
    ('service "db" {\n  prot = 1\n}', 'b.hcl:2: unknown key "prot"'),
    ('check { name = "up" ttl = "1m" service_id = "absent" }', 'b.hcl:1: check "up"'),
    ("task {}", "b.hcl:1"),
])
def test_a_bad_reload_leaves_all_as_it_was(gateway, folder, bad, complaint):
    (folder / "a.hcl").write_text('service "web" {}')
    east = gateway("east", "--config", folder)
    (folder / "a.hcl").write_text(EXPORTS)
    (folder / "b.hcl").write_text(bad)
    reload(east, "not reloaded")
    assert complaint in east.complaints()[-1]
    assert (east.services(), east.http("GET", ENTRY).status) == ({"web"}, 404)
    (folder / "b.hcl").unlink()
    reload(east)
    assert (east.services(), east.http("GET", ENTRY).status) == (set(), 200)


def test_each_restore_is_followed_by_the_files_as_last_read(gateway, folder, tmp_path):
    (folder / "old.hcl").write_text('service "old" {}')
    east, snapshot = gateway("east", "--config", folder), tmp_path / "snapshot"
    east.export({"old": ["north"]})
    east.cli("snapshot", "save", snapshot)
    (folder / "old.hcl").write_text('service "web" {}')
    (folder / "exports.hcl").write_text(EXPORTS)
    reload(east)
    (folder / "unread.hcl").write_text('service "unread" {}')
    for _ in range(2):
        east.cli("snapshot", "restore", snapshot, "--yes")
        wait_for(lambda: (east.services(), east.get(ENTRY)["Services"][0]["Name"]), ({"web"}, "web"))
    assert "--config" in east.cli("services", "unexport", "--name", "web", status=1).stderr


def test_a_member_withdraws_only_the_exports_of_its_own_files(gateway, etcd, folder):
    (folder / "exports.hcl").write_text(EXPORTS)
    first = gateway("east", "--etcd", etcd.urls)
    second = gateway("east", "--join", first.join_token(), "--config", folder)
    wait_for(lambda: first.http("GET", ENTRY).status, 200)
    reload(first)
    assert first.http("GET", ENTRY).status == 200
    (folder / "exports.hcl").unlink()
    reload(second)
    assert first.http("GET", f"{ENTRY}?consistent").status == 404


def test_only_a_member_can_do_without_its_join_file(gateway, etcd, tmp_path, refusal):
    file = tmp_path / "join.token"
    refused = refusal("--join", f"@{file}")
    assert f"cannot read {file}" in refused and "has not joined yet" in refused.splitlines()[-1]
    file.write_text(gateway("east", "--etcd", etcd.urls).join_token())
    second = gateway("east", "--join", f"@{file}")
    file.unlink()
    assert len(second.restart().get("/v1/status/peers")) == 2


def test_the_data_folder_may_be_a_link_as_under_systemd(gateway, tmp_path):
    (tmp_path / "private").mkdir(0o700)
    (tmp_path / "link").symlink_to("private")
    east = gateway("east", "--data-dir", tmp_path / "link")
    east.register("web")
    assert east.restart().services() == {"web"}


def test_reloading_rereads_the_tokens(gateway, tmp_path):
    old, new, file = secret("the-first-admin-token"), secret("the-second-admin-token"), tmp_path / "token"
    file.write_text(old)
    east = gateway("east", "--admin-token-file", file)
    file.write_text(new)
    reload(east)
    replies = [east.http("GET", "/v1/peerings", headers={"X-Consul-Token": each}) for each in (old, new)]
    assert [reply.status for reply in replies] == [403, 200]


def test_an_edge_enrols_itself_once(gateway, east, tmp_path, refusal):
    file = tmp_path / "hub.token"
    assert str(file) in refusal("--peer", f"east=@{file}")
    file.write_text(east.token("west") + "\n")
    east.stop()
    west = gateway("west", "--peer", f"east=@{file}")
    wait_active(east.start(), west)
    wait_active(east, west.restart())
    file.unlink()
    wait_active(east, west.restart())


def test_systemd_hears_of_readiness_and_stopping(gateway, folder):
    (folder / "web.hcl").write_text('service "web" {}')
    name = f"peerstream-test-{free_address()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{name}")
        manager.settimeout(PATIENCE)
        east = gateway("east", "--config", folder, env={"NOTIFY_SOCKET": f"@{name}"}, ready=False)
        assert manager.recv(100) == b"READY=1"
        assert east.services() == {"web"}
        east.stop()
        assert manager.recv(100) == b"STOPPING=1"


def test_the_limit_on_open_files_is_raised(gateway):
    east = gateway("east", wrapper=["prlimit", "--nofile=100:500"])
    assert resource.prlimit(east.child.pid, resource.RLIMIT_NOFILE) == (500, 500)


def test_a_datacenter_is_taken_in_lower_case(gateway):
    assert gateway("DC1").get("/v1/catalog/datacenters") == ["dc1"]


def test_a_reload_whose_listener_is_refused_changes_nothing(gateway, tmp_path):
    def configure(service, address):
        config.write_text(f'service {{ name = "{service}" }}\n'
                          f'listener {{ listen = "{address}"  service = "db"  peer = "west" }}\n')

    config, first, second = tmp_path / "east.hcl", free_address(), free_address()
    configure("web", first)
    east = gateway("east", "--config", config)
    for service, address, outcome, now in [("api", east.http_address, "was not reloaded", ({"web"}, [first])),
                                           ("api", second, "reloaded the configuration", ({"api"}, [second]))]:
        configure(service, address)
        reload(east, outcome)
        assert (east.services(), [each["Listen"] for each in east.get("/v1/listeners")]) == now


def test_a_large_configuration_is_reread_in_slices(gateway, tmp_path):
    def slices():
        return int(re.search(r"^peerstream_loop_slices_total (\d+)", east.http("GET", "/metrics").text, re.M)[1])

    config = tmp_path / "east.hcl"
    config.write_text("")
    east = gateway("east", "--config", config)
    config.write_text("".join(f'service {{ name = "s{n}" }}\n' for n in range(10_000)) + 'service { port = "x" }')
    before = slices()
    reload(east, "east.hcl:10001")
    assert slices() - before >= 4 and east.services() == set()
