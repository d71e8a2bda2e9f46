"""The `services` and `config` commands."""

import json
from concurrent.futures import ThreadPoolExecutor

from support.gateway import BINARY, pair
from support.waiting import wait_for

WEB = """
service {
  name = "web"
  port = 80
  check { ttl = "1h", status = "Passing" }
}
"""


def exports(gateway):
    entry = json.loads(gateway.cli("config", "read").stdout)
    return {each["Name"]: sorted(consumer["Peer"] for consumer in each["Consumers"]) for each in entry["Services"]}


def rows(done):
    return [line.split() for line in done.stdout.splitlines()[1:]]


def test_register_by_flags_list_and_deregister(east):
    east.cli("services", "register", "--name", "web", "--id", "a/b c?", "--address", "2001:db8::7", "--port", "80",
             "--tag", "v1", "--tag", "x,y", "--meta", "url=a=b", "--wan-address", "192.0.2.7:443")
    [entry] = json.loads(east.cli("services", "list", "--format", "json").stdout)
    assert (entry["Service"]["Tags"], entry["Service"]["Meta"]) == (["v1", "x,y"], {"url": "a=b"})
    assert entry["Service"]["TaggedAddresses"]["wan"] == {"Address": "192.0.2.7", "Port": 443}
    assert "[2001:db8::7]:80" in east.cli("services", "list").stdout
    east.cli("services", "deregister", "--id", "a/b c?")
    assert east.cli("services", "list").stdout == ""
    assert "nothing" in east.cli("services", "deregister", "--id", "nothing", status=1).stderr


def test_deregister_reaches_other_nodes(east):
    for name in "web", "db", "cache":
        east.register(name, node="host-2")
    east.register("other", node="host-3")
    deregister = ["services", "deregister"]
    for flags, complaint in [(["--id", "web"], "add --node"), (["--node", east.node], "cluster remove"),
                             (["--node", "host-9"], "no node named host-9"),
                             (["--node", "host-2", "--id", "other"], "no service"),
                             (["--node", "host-2", "--id", ""], "no service")]:
        assert complaint in east.cli(*deregister, *flags, status=1).stderr
    east.cli(*deregister, "--node", "host-2", "--id", "web")
    assert east.services() == {"db", "cache", "other"}
    east.cli(*deregister, "--node", "host-2")
    assert east.services() == {"other"}


def test_register_reads_files_folders_and_stdin(east, tmp_path):
    folder = tmp_path / "definitions"
    folder.mkdir()
    (folder / "web.hcl").write_text(WEB)
    (folder / "db.json").write_text('{"services": [{"name": "db"}], "ports": {"dns": 53}}')
    (folder / "notes.txt").write_text("not a definition")
    east.cli("services", "register", folder, "-", stdin='{"Name": "cache"}')
    assert east.services() == {"web", "db", "cache"}
    assert east.get("/v1/agent/checks")["service:web"]["Status"] == "passing"
    east.cli("services", "deregister", folder)
    assert east.services() == {"cache"}


def test_deregistering_a_file_undoes_all_that_is_left_of_it(east):
    file = WEB + 'service "db" {}\ncheck "disk" { ttl = "1h" }\ncheck "lag" { ttl = "1h", service_id = "db" }'
    east.cli("services", "register", "-", stdin=file)
    assert "write --id web" in east.cli("services", "deregister", "web", status=1).stderr
    east.cli("services", "deregister", "--id", "web")
    warnings = east.cli("services", "deregister", "-", stdin=file).stderr
    assert warnings == "warning: the service web was not registered\n"
    assert (east.services(), east.get("/v1/agent/checks")) == (set(), {})


def test_one_bad_file_registers_nothing(east, tmp_path):
    good, bad = tmp_path / "good.hcl", tmp_path / "bad.json"
    good.write_text(WEB)
    bad.write_text('{"service": {\n  "name": "db",\n  "prot": 5432\n}}')
    assert f'{bad}:3: unknown key "prot"' in east.cli("services", "register", good, bad, status=1).stderr
    assert "sevrice" in east.cli("services", "register", "-", stdin='sevrice { name = "a" }', status=1).stderr
    stray = east.cli("services", "register", "-", stdin='service { name = "a" }\nport = 80', status=1)
    assert 'stdin:2: "port" stands outside the service' in stray.stderr
    (tmp_path / "web.yaml").write_text("service:\n  name: web\n")
    assert "JSON or HCL" in east.cli("services", "register", tmp_path / "web.yaml", status=1).stderr
    assert "limit" in east.cli("services", "register", good, "-", stdin=" " * (5 << 20), status=1).stderr
    assert east.services() == set()


def test_text_from_a_peer_cannot_steer_the_terminal(east, west):
    east.register("web", Tags=["\x1b[2J\x9b\u202e\n"])
    east.export({"web": ["west"]})
    pair(east, west)
    wait_for(lambda: west.services("east"), {"web"})
    table, as_json = (west.cli("services", "list", "--peer", "east", "--format", form).stdout
                      for form in ("table", "json"))
    assert table.count("\n") == 2 and not set("\x1b\x9b\u202e") & set(table + as_json)
    assert json.loads(as_json)[0]["Service"]["Tags"] == ["\x1b[2J\x9b\u202e\n"]


def test_listing_a_peer_tells_when_it_is_unknown_or_stale(east, west):
    assert "east" in west.cli("services", "list", "--peer", "east", status=1).stderr
    east.register("web", status="warning")
    east.export({"web": ["west"]})
    pair(east, west)
    wait_for(lambda: west.services("east"), {"web"})
    assert west.cli("services", "list", "--peer", "east").stderr == ""
    east.stop()
    wait_for(lambda: west.state("east"), "FAILING")
    stale = west.cli("services", "list", "--peer", "east")
    assert rows(stale) == [["web", "web", "192.0.2.1:8080", "warning", "host-1", "-"]]
    assert "last known state" in stale.stderr


def test_export_adds_and_unexport_removes(east):
    east.cli("services", "export", "--name", "web,db", "--consumer-peers", "a,b")
    east.cli("services", "export", "--name", "web", "--consumer-peers", "b,edge-*")
    assert exports(east) == {"web": ["a", "b", "edge-*"], "db": ["a", "b"]}
    east.cli("services", "unexport", "--name", "web", "--consumer-peers", "a")
    east.cli("services", "unexport", "--name", "db")
    assert exports(east) == {"web": ["b", "edge-*"]}
    assert "no export" in east.cli("services", "unexport", "--name", "db").stderr
    covered = east.cli("services", "unexport", "--name", "web", "--consumer-peers", "edge-1", status=1)
    assert "'edge-*'" in covered.stderr


def test_unexporting_the_wildcard_tells_of_what_stays_exported(east):
    east.cli("services", "export", "--name", "*,web", "--consumer-peers", "a")
    assert "web is still exported" in east.cli("services", "unexport", "--name", "*").stderr
    assert "web is exported" in east.cli("services", "unexport", "--name", "*", status=1).stderr
    assert exports(east) == {"web": ["a"]}


def test_a_relayed_export_is_apart_from_a_local_one(east):
    east.cli("services", "export", "--name", "web", "--consumer-peers", "a", "--from-peer", "hq")
    east.cli("services", "export", "--name", "web", "--consumer-peers", "a")
    east.cli("services", "unexport", "--name", "web")
    assert json.loads(east.cli("config", "read").stdout)["Services"] == [
        {"Name": "web", "FromPeer": "hq", "Consumers": [{"Peer": "a"}]}]
    assert "web from hq" in east.cli("services", "unexport", "--name", "web", "--from-peer", "hq").stdout


def test_export_warns_of_likely_mistakes(east):
    export = ["services", "export", "--name", "web", "--consumer-peers", "west"]
    warnings = east.cli(*export).stderr
    assert "no peer named west" in warnings and "no service named web" in warnings
    assert "no peer named west" in east.cli("config", "write", "-", stdin=east.cli("config", "read").stdout).stderr
    east.token("west")
    assert east.cli("config", "write", "-", stdin=east.cli("config", "read").stdout).stderr == ""
    east.cli("services", "register", "--name", "web", "--port", "80")
    assert "loopback address 127.0.0.1:80" in east.cli(*export).stderr
    assert "loopback address" in east.cli("config", "write", "-", stdin=east.cli("config", "read").stdout).stderr
    east.cli("services", "register", "--name", "web", "--address", "192.0.2.5")
    assert east.cli(*export).stderr == ""


def test_exports_made_at_once_are_all_kept(east):
    names = [f"service-{number}" for number in range(12)]
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: east.cli("services", "export", "--name", name, "--consumer-peers", "a"), names))
    assert set(exports(east)) == set(names)


def test_what_config_read_prints_can_be_written(east, west):
    assert exports(east) == {}
    east.cli("config", "write", "-", stdin='Kind = "exported-services"\nName = "default"\n'
                                           'Services = [{ Name = "web", Consumers = [{ PeerName = "a" }] }]')
    west.cli("config", "write", "-", stdin=east.cli("config", "read", "-kind", "exported-services").stdout)
    assert exports(west) == {"web": ["a"]}
    assert "exported-services" in west.cli("config", "write", "-", stdin=WEB, status=1).stderr
    assert exports(west) == {"web": ["a"]}


def test_explain_follows_the_export(east, west):
    def reaches():
        return east.cli("services", "explain", "web", "--peer", "west").stdout.split()[2]

    east.register("web")
    pair(east, west)
    assert reaches() == "no"
    east.export({"web": ["west"]})
    wait_for(reaches, "yes")


def test_watch_prints_each_change_and_outlasts_a_restart(east, spawn):
    def events():
        return [(words[1], words[2], words[-1]) for line in watch.log().splitlines()
                if (words := line.split())[0].endswith("Z")]

    east.register("web", "web-1")
    watch = spawn(BINARY, "services", "watch", "web", env=east.client_env)
    expected = [("present", "web-1", "passing")]
    wait_for(events, expected)
    east.register("web", "web-1", "critical")
    wait_for(events, expected := expected + [("changed", "web-1", "critical")])
    east.restart().register("web", "web-2")
    wait_for(events, expected := expected + [("added", "web-2", "passing")])
    east.deregister("web-1")
    wait_for(events, expected + [("removed", "web-1", "host-1")])
