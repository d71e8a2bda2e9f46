"""Desired state: plan, apply, and waiting until the peers have confirmed."""

import json

import pytest

from support.gateway import leader_among, pair, run
from support.peer import LIST, SERVICE
from support.ports import free_address
from support.provisioner import SERVICE as PROVISIONER, Provisioner, api
from support.tokens import secret
from support.waiting import stays, wait_for

State = api.StatusResponse
PULSE = 'check { id = "pulse"\n ttl = "1h" }'


def service(name="web", port=8080, more=""):
    return f'service {{\n name = "{name}"\n address = "192.0.2.10"\n port = {port}\n {more}\n}}\n'


def exports(**consumers):
    services = [{"Name": name, "Consumers": [{"Peer": peer} for peer in peers]} for name, peers in consumers.items()]
    return json.dumps({"Kind": "exported-services", "Name": "default", "Services": services})


def files(*texts):
    return [{"name": f"part-{n}", "text": text} for n, text in enumerate(texts)]


def exported(gateway):
    reply = gateway.http("GET", "/v1/config/exported-services/default")
    services = reply.json()["Services"] if reply.status != 404 else []
    return {each["Name"]: [consumer["Peer"] for consumer in each["Consumers"]] for each in services}


def ports(gateway, name="web", peer=""):
    return [entry["Service"]["Port"] for entry in gateway.entries(name, peer)]


def changes(gateway, command, folder):
    reply = json.loads(gateway.cli(command, folder, "--format", "json").stdout)
    return {(change["Action"], change["Kind"], change["ID"]): change for change in reply["Changes"]}


@pytest.fixture
def east(gateway):
    return gateway("east", control=True)


@pytest.fixture
def site(tmp_path):
    """site(*texts) makes those the files of one folder, and returns it."""
    folder = tmp_path / "site"
    folder.mkdir()

    def write(*texts):
        for old in folder.iterdir():
            old.unlink()
        for n, text in enumerate(texts):
            (folder / f"{n}.{'json' if text.startswith('{') else 'hcl'}").write_text(text)
        return folder

    return write


def test_a_plan_names_changes_and_peers_and_changes_nothing(east, site):
    for peer in ("edge-1", "edge-2", "other"):
        east.token(peer)
    east.cli("apply", site(service(), service("old"), exports(web=["edge-*"], old=["other"])))
    folder = site(service(port=9090), service("db"), exports(web=["edge-*"], db=["edge-2"]),
                  'peering "other" {\n stale_after = "1m"\n use_wan_addresses = false\n}')
    index = east.http("GET", "/v1/catalog/services").index

    planned = changes(east, "plan", folder)
    assert {key: change["Peers"] for key, change in planned.items()} == {
        ("update", "service", "web"): ["edge-1", "edge-2"], ("create", "service", "db"): ["edge-2"],
        ("remove", "service", "old"): ["other"], ("create", "export", "db"): ["edge-2"],
        ("remove", "export", "old"): ["other"], ("update", "peering", "other"): []}
    assert planned["update", "service", "web"]["Details"] == ["port: 8080 -> 9090"]
    assert planned["update", "peering", "other"]["Details"] == ['stale_after = "1m"']
    assert "Plan: 2 to create, 2 to update, 2 to remove." in east.cli("plan", folder).stdout
    assert (ports(east), east.http("GET", "/v1/catalog/services").index) == ([8080], index)

    assert changes(east, "apply", folder) == planned
    assert (ports(east), ports(east, "old"), exported(east)) == ([9090], [], {"web": ["edge-*"], "db": ["edge-2"]})
    assert east.peering("other")["Settings"]["StaleAfter"].startswith("1m")
    assert east.cli("apply", folder).stdout == "No changes.\n"


def test_a_peerings_settings_affect_no_peer(east, west, site):
    pair(east, west)
    west.stop()
    said = east.cli("apply", "--wait", site('peering "west" { stale_after = "1m" }')).stdout
    assert "affects" not in said and said.endswith("No peer is affected.\n")


def test_a_folder_may_end_in_a_slash(east, site):
    assert "/site/0.hcl:1" in east.cli("apply", f"{site('service {')}/", status=1).stderr


def test_likely_mistakes_draw_a_warning_each_time(east, site):
    east.token("west")
    folder = site('service "web" { port = 80 }\nservice "private" {}', service("db"),
                  exports(web=["wets"], db=["wets", "edge-*"]))
    runs = [east.cli(*command, folder) for command in (["plan"], ["apply", "--wait"], ["apply"])]
    assert runs[1].stdout.endswith("No peer is affected.\n")
    for each in runs:
        [peer, address] = each.stderr.splitlines()
        assert "no peer named wets" in peer and "web is at the loopback address 127.0.0.1:80" in address
    assert east.cli("plan", site(service(), exports(web=["west"]))).stderr == ""


def test_apply_removes_only_what_it_created(east, site):
    east.register("by-catalog")
    east.put("/v1/agent/service/register", {"Name": "by-agent", "Port": 1})
    east.export({"web": ["by-hand", "both"], "by-catalog": ["west"]})
    east.cli("apply", site(service(), service("by-agent", 2), exports(web=["both", "applied"], db=["west"])))
    assert ports(east, "by-agent") == [2]
    assert exported(east)["web"] == ["by-hand", "both", "applied"]
    east.cli("services", "export", "--name", "db", "--consumer-peers", "later")

    east.restart().cli("apply", site(""))
    assert east.services() == {"by-catalog", "by-agent"}
    assert exported(east) == {"web": ["by-hand", "both"], "by-catalog": ["west"], "db": ["later"]}


def test_applied_checks_run_and_a_second_apply_leaves_them_alone(east, site):
    checked = service(more='check { id = "pulse"\n ttl = "1h"\n status = "passing" }')
    east.cli("apply", site(checked))
    east.put("/v1/agent/check/warn/pulse")
    east.put("/v1/agent/service/maintenance/web?enable=true")
    assert east.cli("apply", site(checked)).stdout == "No changes.\n"
    east.put("/v1/agent/service/maintenance/web?enable=false")
    assert east.health("web") == {"web": "warning"}

    assert changes(east, "apply", site(service()))["update", "service", "web"]["Details"] == ["check pulse: removed"]
    assert east.health("web") == {"web": "passing"}

    east.cli("apply", site(service(more=f'check {{ tcp = "{east.http_address}"\n interval = "1s" }}')))
    wait_for(lambda: east.health("web"), {"web": "passing"})


@pytest.mark.parametrize("text, complaint", [
    ('service {\n name = "db"\n prot = 1\n}', "1.hcl:3"),
    ("service {", "1.hcl:1"),
    (service("db", "010"), "leading zero"),
    ('servcie { name = "web" }', "servcie"),
    (service("db") + 'servcie { name = "web" }', "servcie"),
    (service("new"), "new"),
    ('peering { name = "nobody"\n stale_after = "1m" }', "nobody"),
    ('peering { name = "west"\n stale_after = "soon" }', "soon"),
    ('peering { name = "west"\n stale = "1m" }', "1.hcl:2"),
    ('task { name = "lb"\n services = ["web"] }', "--config"),
])
def test_a_bad_file_changes_nothing(east, site, text, complaint):
    east.token("west")
    east.cli("apply", site(service()))
    assert complaint in east.cli("apply", site(service("new"), text, exports(new=["west"])), status=1).stderr
    assert (east.services(), exported(east)) == ({"web"}, {})


def test_what_comes_from_the_configuration_is_not_changed(gateway, site):
    east = gateway("east", "--config", site(service(), exports(web=["west"])), control=True)
    wait_for(lambda: (ports(east), exported(east)), ([8080], {"web": ["west"]}))
    assert "--config" in east.cli("apply", site(service(port=1)), status=1).stderr
    assert "--config" in east.cli("apply", site(exports(db=["west"])), status=1).stderr
    assert (ports(east), exported(east)) == ([8080], {"web": ["west"]})


def test_wait_returns_only_after_a_paused_peer_resumes(east, west, site, background):
    pair(east, west)
    west.pause()
    applying = background([east], "apply", "--wait", site(service(), exports(web=["west"])))
    wait_for(lambda: "no answer yet from west" in applying.log())
    stays(lambda: applying.running)
    west.resume()
    assert applying.wait() == 0
    assert ports(west, peer="east") == [8080]

    east.cli("apply", "--wait", site(service()))
    assert ports(west, peer="east") == []


def test_wait_fails_on_a_nack_until_the_peer_accepts(east, far, site, background, client):
    far.subscribe(SERVICE, LIST).accept("exported-service-list")
    folder = site(service(), exports(web=["far"]))
    applying = background([east], "apply", "--wait", folder)
    far.accept("exported-service-list")
    far.nack(far.expect("response", id="web"), "no room for it")
    assert applying.wait() == 1
    assert "Peer far rejected web" in applying.log() and "no room for it" in applying.log()
    assert "no room for it" in east.cli("apply", "--wait", folder, status=1).stderr

    provisioner = client(east)
    [failed] = provisioner.Provision(files=files(service(), exports(web=["far"]))).unconfirmed_tokens
    status = provisioner.Status(token=failed)
    assert (status.state, [(each.peer, each.service) for each in status.rejections]) == (State.FAILED, [("far", "web")])

    provisioner.Provision(files=files(service(port=1), exports(web=["far"])))

    def accept_and_ask():
        while far.unread("response", id="web"):
            far.accept("web")
        return provisioner.Status(token=failed).state

    wait_for(accept_and_ask, State.SUCCESS)


def test_an_ack_of_an_earlier_version_is_not_success(east, far, client):
    provisioner = client(east)
    far.subscribe(SERVICE, LIST).accept("exported-service-list")
    first = provisioner.Provision(files=files(service(), exports(web=["far"]))).token
    far.accept("exported-service-list")
    earlier = far.expect("response", id="web")
    second = provisioner.Provision(files=files(service(port=1), exports(web=["far"]))).token
    far.ack(earlier)
    wait_for(lambda: provisioner.Status(token=first).state, State.SUCCESS)
    stays(lambda: list(provisioner.Status(token=second).awaited), ["far"], seconds=0.5)

    far.accept("web")
    wait_for(lambda: provisioner.Status(token=second).state, State.SUCCESS)
    assert {each.id: each.summary for each in provisioner.Status(token=second).resources if each.kind == 1} == {
        "web": "web at 192.0.2.10:1 on east-1"}


def test_offline_peers_are_awaited_or_named(east, west, site):
    pair(east, west)
    east.token("away")
    folder = site(service(), exports(web=["*"]))
    assert "left out: away" in east.cli("apply", "--wait=connected", folder).stdout
    assert ports(west, peer="east") == [8080]
    late = east.cli("apply", "--wait", "--timeout", "300ms", folder, status=1).stderr
    assert "timed out" in late and "offline: away" in late
    east.delete_peering("away")
    east.cli("apply", "--wait", folder)


def test_a_peer_flag_that_has_not_paired_is_no_peer_to_a_plan(gateway, west, site, tmp_path):
    (tmp_path / "token").write_text(west.token("hub"))
    west.stop()
    hub = gateway("hub", "--peer", f"west=@{tmp_path / 'token'}", control=True)
    wait_for(lambda: hub.state("west"), "FAILING")
    planned = hub.cli("plan", site(service(), exports(web=["west"])))
    assert "no peer named west" in planned.stdout + planned.stderr


def test_a_token_and_its_confirmations_survive_a_crash(east, west, gateway, client):
    north = gateway("north")
    pair(east, west)
    pair(east, north)
    north.stop()
    provisioner = client(east)
    submitted = provisioner.Provision(files=files(service(), exports(web=["west", "north"])))
    assert submitted.result == api.ProvisionResponse.SUBMITTED
    waiting = State(state=State.RUNNING, peer_count=2, offline=["north"])
    wait_for(lambda: provisioner.Status(token=submitted.token), waiting)

    west.stop()
    east.kill()
    provisioner = client(east.start())
    assert provisioner.Status(token=submitted.token) == waiting
    north.start()
    wait_for(lambda: provisioner.Status(token=submitted.token).state, State.SUCCESS)


def test_old_tokens_are_forgotten_and_unconfirmed_ones_last(east, client):
    provisioner = client(east)
    east.token("away")
    shared = service("db"), exports(db=["away"])
    tokens = [provisioner.Provision(files=files(service(port=n + 1), *shared)).token for n in range(101)]
    assert provisioner.refusal("Status", token=tokens[1])[0] == "NOT_FOUND"
    assert [provisioner.Status(token=tokens[n]).state for n in (0, 2)] == [State.RUNNING, State.SUCCESS]
    assert provisioner.refusal("Provision")[0] == "INVALID_ARGUMENT"


def test_large_submissions_that_have_succeeded_are_forgotten_sooner(east, client):
    provisioner = client(east)
    many = json.dumps({"services": [{"name": "web", "id": f"{n:0200}"} for n in range(4000)]})
    tokens = [provisioner.Provision(files=files(many, service("db", n + 1))).token for n in range(11)]
    assert provisioner.refusal("Status", token=tokens[0])[0] == "NOT_FOUND"
    assert provisioner.Status(token=tokens[1]).state == State.SUCCESS


def test_any_member_applies_and_a_wait_outlasts_a_failover(start_cluster, etcd, west, site, background):
    members = start_cluster("east", etcd, control=True)
    leader = leader_among(members)
    followers = [member for member in members if member is not leader]
    pair(leader, west)
    folder = site(service(), exports(web=["west"]))
    followers[0].cli("apply", "--wait", folder)
    assert ports(west, peer="east") == [8080]
    assert followers[1].cli("apply", folder).stdout == "No changes.\n"

    west.pause()
    applying = background([leader, *followers], "apply", "--wait", site(service(port=1), exports(web=["west"])))
    wait_for(lambda: "no answer yet from west" in applying.log())
    leader.kill()
    leader_among(followers)
    assert applying.running
    west.resume()
    assert applying.wait() == 0
    assert ports(west, peer="east") == [1]


def test_a_lost_members_checked_services_turn_critical_and_then_move(start_cluster, etcd, site):
    stays_up, lost = start_cluster("east", etcd, size=2, control=True)
    folder = site(service("plain"), service(more='check { ttl = "1h"\n status = "passing" }'))
    lost.cli("apply", folder)
    lost.kill()
    wait_for(lambda: stays_up.health("web"), {"web": "critical"})
    assert stays_up.health("plain") == {"plain": "passing"}
    assert stays_up.cli("apply", folder).stdout == "No changes.\n"

    stays_up.cli("cluster", "remove", lost.node)
    stays_up.cli("apply", folder)
    assert [entry["Node"]["Node"] for entry in stays_up.entries("web")] == [stays_up.node]
    assert stays_up.health("web") == {"web": "passing"}


def test_tokens_and_tls_guard_every_method(gateway, authority, client, tmp_path, site):
    for name in ("admin", "read"):
        (tmp_path / name).write_text(secret(f"the-{name}-token-0123456789"))
    identity = authority.issue("127.0.0.1", "localhost")
    east = gateway("east", "--admin-token-file", tmp_path / "admin", "--read-token-file", tmp_path / "read",
                   "--http-cert", identity.cert_file, "--http-key", identity.key_file, control=True, ready=False)
    wait_for(lambda: "ready" in east.log())

    def connect(*metadata):
        return client(east, metadata=metadata, roots=authority.pem, options=[("grpc.ssl_target_name_override",
                                                                              "localhost")])

    def refused_with(code, provisioner):
        return {method.name for method in PROVISIONER.methods if provisioner.start(method.name).code().name == code}

    everything = {method.name for method in PROVISIONER.methods}
    assert refused_with("UNAUTHENTICATED", connect()) == everything
    assert refused_with("UNAUTHENTICATED", connect(("x-consul-token", "wrong"))) == everything
    assert refused_with("PERMISSION_DENIED", connect(("x-consul-token", "the-read-token-0123456789"))) == {
        "Provision", "AcquireJob", "UpdateJob", "StoreLog", "CompleteJob", "CancelJob"}
    admin = connect(("authorization", "Bearer the-admin-token-0123456789"))
    assert refused_with("PERMISSION_DENIED", admin) == set()
    assert (admin.Ping().datacenter, admin.Ping().node) == ("east", "east-1")

    flags = site(service()), "--ca-file", authority.file, "--token-file"
    east.cli("plan", *flags, tmp_path / "read")
    assert "admin token" in east.cli("apply", *flags, tmp_path / "read", status=1).stderr
    east.cli("apply", *flags, tmp_path / "admin")
    assert "--ca-file" in east.cli("plan", flags[0], status=1).stderr


def test_a_large_plan_crosses_a_slow_link(east, site, relay):
    slow = relay(east.control_address, rate=100_000)
    folder = site(json.dumps({"services": [{"name": "web", "id": f"{n:0200}"} for n in range(1200)]}))
    east.cli("apply", folder)
    assert "1200 to remove" in run("plan", site(""), "--control-addr", slow.address).stdout


def test_passing_on_a_peers_service_is_awaited(east, west, gateway, site):
    north = gateway("north")
    pair(east, west)
    pair(east, north)
    north.register("db")
    north.export({"db": ["east"]})
    wait_for(lambda: east.services("north"), {"db"})
    folder = site(exports(db=["*"]).replace('"Consumers"', '"FromPeer": "north", "Consumers"'))
    assert changes(east, "plan", folder)["create", "export", "db"]["Peers"] == ["west"]
    east.cli("apply", "--wait", folder)
    assert west.services("east") == {"db"}
    east.cli("apply", "--wait", site(""))
    assert west.services("east") == set()


def test_commands_say_what_is_missing(site):
    folder, nowhere = site(service()), free_address()
    assert "--control-addr" in run("plan", folder, status=2).stderr
    assert nowhere in run("apply", folder, "--control-addr", nowhere, status=1).stderr
    assert "absent.hcl" in run("apply", folder / "absent.hcl", "--control-addr", nowhere, status=1).stderr
    assert "no .json or .hcl" in run("apply", site(), "--control-addr", nowhere, status=1).stderr


@pytest.mark.parametrize("owner", ["", "by-agent", "web"])
def test_apply_does_not_take_over_a_check_that_it_did_not_create(east, site, owner):
    east.cli("apply", site(service()))
    east.put("/v1/agent/service/register", {"Name": "by-agent"})
    east.put("/v1/agent/check/register", {"ID": "pulse", "Name": "pulse", "TTL": "1h", "ServiceID": owner})
    refused = east.cli("apply", site(service(more=PULSE)), status=1).stderr
    assert "pulse" in refused and "0.hcl:1" in refused
    assert east.get("/v1/agent/checks")["pulse"]["ServiceID"] == owner


def test_a_check_that_moves_affects_the_peers_of_both_services(east, site):
    for peer in ("north", "south"):
        east.token(peer)
    shared = exports(web=["north"], db=["south"])
    east.cli("apply", site(service(more=PULSE), service("db"), shared))

    def applied(*services):
        return {key[2]: (change["Details"], change["Peers"])
                for key, change in changes(east, "apply", site(*services, shared)).items()}

    assert applied(service(), service("db", more=PULSE)) == {
        "web": (["check pulse: removed"], ["north"]), "db": (["check pulse: added"], ["south"])}
    assert applied(service(more=PULSE)) == {"web": (["check pulse: added"], ["north"]), "db": ([], ["south"])}
    assert east.get("/v1/agent/checks")["pulse"]["ServiceID"] == "web"
    assert applied(service(more=PULSE)) == {}


def test_a_check_that_moves_to_another_member_leaves_the_first(start_cluster, etcd, site):
    first, second = start_cluster("east", etcd, size=2, control=True)
    first.cli("apply", site(service(more=PULSE)))
    second.cli("apply", site(service(), service("db", more=PULSE)))
    assert (second.health("web"), second.health("db")) == ({"web": "passing"}, {"db": "critical"})


def test_a_nack_is_reported_while_another_service_is_unanswered(east, far, client):
    provisioner = client(east)
    far.subscribe(SERVICE, LIST).accept("exported-service-list")
    token = provisioner.Provision(files=files(service("db"), service(), exports(db=["far"], web=["far"]))).token
    far.nack(far.expect("response", id="web"), "no room for it")
    wait_for(lambda: [each.service for each in provisioner.Status(token=token).rejections], ["web"])


def test_replies_that_nobody_reads_are_bounded_and_stop_no_apply(east, client, relay, cleanup):
    provisioner, slow = client(east), relay(east.control_address, rate=20_000)
    many = json.dumps({"services": [{"name": "web", "id": f"{n:0200}"} for n in range(2500)]})
    token = provisioner.Provision(files=files(many)).token
    stuck = Provisioner(slow.address)
    cleanup.callback(stuck.close)
    stuck.Ping()
    unread = [stuck.start("Status", token=token) for _ in range(50)]

    def after_one_more():
        """The first replies drain into buffers on the way, which frees room, so no fixed number is sure to fill it."""
        unread.append(stuck.start("Status", token=token))
        return provisioner.start("Status", token=token).code().name

    wait_for(after_one_more, "UNAVAILABLE")
    assert provisioner.Provision(files=files(service())).result == api.ProvisionResponse.SUBMITTED
    for each in unread:
        each.cancel()
    wait_for(lambda: provisioner.start("Status", token=token).code().name, "OK")
    assert provisioner.refusal("Status", token="x" * 100_000)[0] == "RESOURCE_EXHAUSTED"


def test_an_owner_removes_only_what_it_applied(east, site):
    east.cli("apply", site(service("common"), service("moving"), exports(common=["west"])))
    east.cli("apply", "--owner", "a", site(service("a"), exports(a=["west"], shared=["west"])))
    east.cli("apply", "--owner", "b", site(service("b"), service("moving"), exports(shared=["west", "north"])))
    assert "applied by the owner a" in east.cli("plan", "--owner", "b", site(service("a")), status=1).stderr
    assert "owner's name" in east.cli("plan", "--owner", "a/b", site(""), status=1).stderr

    dropped = east.restart().cli("apply", "--owner", "a", site(""))
    assert "the export of shared to west stays, since the owner b has it too" in dropped.stderr
    assert (east.services(), exported(east)) == (
        {"common", "moving", "b"}, {"common": ["west"], "shared": ["west", "north"]})
    east.cli("apply", site(""))
    assert (east.services(), exported(east)) == ({"moving", "b"}, {"shared": ["west", "north"]})
    east.cli("apply", "--owner", "b", site(""))
    assert (east.services(), exported(east)) == (set(), {})


def test_an_owner_does_not_wait_for_anothers_peers(east, site):
    east.token("offline")
    east.cli("apply", "--owner", "a", site(service(), exports(web=["offline"])))
    assert "No changes." in east.cli("apply", "--owner", "b", "--wait", "--timeout", "5s", site("")).stdout


def test_a_limited_token_applies_as_itself_and_within_its_rights(gateway, site, tmp_path):
    admin, team = ("--token-file", tmp_path / "admin.token"), ("--token-file", tmp_path / "team.token")
    admin[1].write_text(secret("admin-0123456789abcdef0123456789abcdef"))
    east = gateway("east", "--admin-token-file", admin[1], control=True)
    team[1].write_text(secret(east.cli("token", "create", *admin, "--name", "orders", "--register", "orders-*",
                                       "--export", "orders-*", "--to", "shop-*").stdout.strip()))
    theirs = (service("payroll"), exports(payroll=["partner"]), tunnelled("orders-db", "shop-1"))
    east.cli("apply", *admin, site(*theirs))
    own = (service("orders-api", more=PULSE), exports(**{"orders-api": ["shop-1"]}))
    east.cli("apply", *team, site(*own))
    for outside in (service("other"), service("payroll", 1), exports(payroll=["shop-1"]),
                    tunnelled("orders-api", "shop-2"), listener(free_address())):
        assert "token" in east.cli("apply", *team, site(*own, outside), status=1).stderr
    # These would change no export, but keep one that its owner drops.
    for claim, right in [(theirs[1], "--export payroll"), (theirs[2], "--tunnel")]:
        assert f"needs the right {right}" in east.cli("apply", *team, site(*own, claim), status=1).stderr
    assert "--owner" in east.cli("apply", *team, "--owner", "other", site(""), status=1).stderr
    assert east.cli("plan", *admin, "--owner", "orders", site(*own)).stdout == "No changes.\n"
    east.cli("apply", *team, site(""))
    assert east.cli("plan", *admin, site(*theirs)).stdout == "No changes.\n"


def tunnelled(name, *peers):
    return json.dumps({"Kind": "exported-services", "Name": "default",
                       "Services": [{"Name": name, "Tunnel": True, "Consumers": [{"Peer": peer} for peer in peers]}]})


def listener(address, name="web"):
    return f'listener {{\n listen = "{address}"\n service = "{name}"\n peer = "west"\n}}\n'


def test_a_tunnel_is_a_right_that_apply_gives_and_takes_back(east, site):
    def rights():
        services = east.get("/v1/config/exported-services/default")["Services"]
        return {consumer["Peer"]: bool(each.get("Tunnel")) for each in services for consumer in each["Consumers"]}

    east.token("west")
    east.export({"web": ["by-hand", "both"]})
    east.cli("apply", site(exports(web=["west"])))
    change = changes(east, "apply", site(tunnelled("web", "west", "both")))["update", "export", "web"]
    assert (change["Details"], change["Peers"]) == (
        ["consumer west: now with a tunnel", "consumer both: now with a tunnel"], ["west"])
    assert rights() == {"by-hand": False, "both": True, "west": True}
    east.cli("services", "export", "--name", "web", "--consumer-peers", "by-hand", "--tunnel")
    east.cli("apply", site(exports(web=["west", "by-hand"])))
    assert rights() == {"by-hand": True, "both": False, "west": False}


def test_apply_takes_back_a_proxy_header_that_it_added(east, site):
    def web():
        export, = east.get("/v1/config/exported-services/default")["Services"]
        return export.get("Tunnel", False), export.get("ProxyProtocol", False)

    east.cli("services", "export", "--name", "web", "--consumer-peers", "west", "--tunnel")
    east.cli("apply", site(tunnelled("web", "west").replace('"Tunnel"', '"ProxyProtocol": true, "Tunnel"')))
    assert web() == (True, True)
    east.cli("apply", site(""))
    assert web() == (True, False)


def test_listeners_follow_the_files(east, site):
    def listed():
        return [(each["Listen"], each["Service"]) for each in json.loads(
            east.cli("listeners", "list", "--format", "json").stdout)]

    address = free_address()
    assert "west, which is no peer yet" in east.cli("plan", site(listener(address))).stderr
    assert listed() == []
    assert set(changes(east, "apply", site(listener(address)))) == {("create", "listener", address)}
    assert changes(east, "apply", site(listener(address, "db")))["update", "listener", address]["Details"] == [
        "was web at west"]
    east.cli("apply", "--owner", "other", site(""))
    assert listed() == [(address, "db")]
    assert set(changes(east, "apply", site(""))) == {("remove", "listener", address)}
    assert listed() == []
