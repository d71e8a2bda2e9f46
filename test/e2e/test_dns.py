"""The DNS server, asked by an independent library."""

import socket
import struct

import dns.flags
import dns.message
import dns.opcode
import dns.query
import dns.rcode
import pytest

from support.gateway import pair
from support.ports import endpoint, free_port
from support.waiting import PATIENCE, wait_for


@pytest.fixture
def east(gateway):
    return gateway("east", dns=True)


def send(gateway, query, transport=dns.query.udp):
    host, port = endpoint(gateway.dns_address)
    return transport(query, host, port=port, timeout=PATIENCE, one_rr_per_rrset=True)


def ask(gateway, name, kind="A", transport=dns.query.udp, **options):
    return send(gateway, dns.message.make_query(name, kind, **options), transport)


def lookup(gateway, name, kind="A"):
    """The sorted answers, or the name of the error."""
    reply = ask(gateway, name, kind)
    return dns.rcode.to_text(reply.rcode()) if reply.rcode() else sorted(str(each[0]) for each in reply.answer)


def glue(reply):
    return {str(each.name): str(each[0]) for each in reply.additional}


def register_many(gateway, count):
    for n in range(count):
        gateway.register("web", f"web-{n}", status=None, Address=f"192.0.2.{n + 1}")


def test_services_and_nodes_resolve(east):
    east.register("Web", "a", Address="192.0.2.5", Tags=["V1.2"], Weights={"Passing": 10, "Warning": 2})
    east.register("Web", "b", "warning", Address="2001:db8::7", Weights={"Passing": 10, "Warning": 2})
    east.register("Web", "c", "critical", Address="192.0.2.6", Tags=["down"])
    east.register("Web", "d", Port=81)
    east.register("Web", "twin", Port=82)
    east.register("named", Address="host.invalid")
    east.put("/v1/catalog/register", {"Node": "Db.example", "Address": "192.0.2.9", "NodeMeta": {"rack": "r1"}})
    six = "20010db8000000000000000000000007.addr.east.consul."

    for name, kind, expected in [
        ("web.service.consul", "A", ["192.0.2.1", "192.0.2.5"]),
        ("WEB.Service.EAST.Consul", "AAAA", ["2001:db8::7"]),
        ("web.service.consul", "ANY", ["192.0.2.1", "192.0.2.5", "2001:db8::7"]),
        ("web.service.consul", "MX", []),
        ("v1.2.web.service.consul", "A", ["192.0.2.5"]),
        ("down.web.service.consul", "A", "NXDOMAIN"),
        ("_web._tcp.service.consul", "SRV", ["1 1 81 host-1.node.east.consul.", "1 1 82 host-1.node.east.consul.",
                                             "1 10 8080 c0000205.addr.east.consul.", f"1 2 8080 {six}"]),
        (six, "AAAA", ["2001:db8::7"]),
        (six, "A", []),
        ("named.service.consul", "A", ["host.invalid."]),
        ("named.service.consul", "SRV", ["1 1 8080 host.invalid."]),
        ("db.example.node.consul", "A", ["192.0.2.9"]),
        ("db.example.node.east.consul", "TXT", ['"rack=r1"']),
        ("nothing.node.consul", "A", "NXDOMAIN"),
        ("web.service.nowhere.consul", "A", "NXDOMAIN"),
        ("service.consul", "A", []),
        ("consul", "NS", ["east-1.node.east.consul."]),
        ("outside.invalid", "A", "REFUSED"),
    ]:
        assert lookup(east, name, kind) == expected, (name, kind)

    reply = ask(east, "wEb.service.consul", "SRV")
    assert reply.flags & dns.flags.AA and not reply.flags & (dns.flags.RA | dns.flags.TC)
    assert {(str(each.name), each.ttl) for each in reply.answer} == {("wEb.service.consul.", 0)}
    assert len(reply.additional) == 3
    assert glue(reply) == {"host-1.node.east.consul.": "192.0.2.1", "c0000205.addr.east.consul.": "192.0.2.5",
                           six: "2001:db8::7"}
    assert ask(east, "nothing.service.consul").authority[0][0].minimum == 0


def test_a_node_whose_name_is_no_dns_name_is_reached_by_its_address(east):
    east.register("web", node="x" * 70)
    assert lookup(east, "web.service.consul", "SRV") == ["1 1 8080 c0000201.addr.east.consul."]


def test_imports_resolve_by_their_lan_or_wan_address(gateway, east):
    west = gateway("west", dns=True)
    east.register("web", "a", Address="192.0.2.5", TaggedAddresses={"wan": {"Address": "192.0.2.105", "Port": 443}})
    east.put("/v1/catalog/register", {"Node": "far", "Address": "192.0.2.6", "TaggedAddresses": {"wan": "192.0.2.106"},
                                      "Service": {"Service": "web", "Port": 80, "Tags": ["v2"]}})
    east.export({"web": ["west"]})
    pair(east, west)
    wait_for(lambda: lookup(west, "web.service.east.peer.consul"), ["192.0.2.5", "192.0.2.6"])
    assert lookup(west, "v2.web.service.east.consul") == lookup(west, "far.node.east.peer.consul") == ["192.0.2.6"]
    assert lookup(west, "web.service.consul") == lookup(west, "web.service.west.peer.consul") == "NXDOMAIN"

    west.cli("peering", "update", "--name", "east", "--use-wan-addresses")
    wait_for(lambda: lookup(west, "_web._tcp.service.east.peer.consul", "SRV"),
             ["1 1 443 c0000269.addr.consul.", "1 1 80 c000026a.addr.consul."])
    assert lookup(west, "far.node.east.peer.consul") == ["192.0.2.106"]


def test_failover_takes_the_first_site_with_a_healthy_instance(gateway):
    home = gateway("home", "--failover-peers", "absent,near,far", "--dns-domain", "SD.example.", dns=True)
    sites = {"192.0.2.1": home, "192.0.2.2": gateway("near"), "192.0.2.3": gateway("far")}
    for address, site in sites.items():
        site.register("web", status="warning", Address=address)
        if site is not home:
            site.export({"web": ["home"]})
            pair(site, home)
            wait_for(lambda: home.services(site.datacenter))
    for address, site in sites.items():
        wait_for(lambda: lookup(home, "web.failover.sd.example"), [address])
        site.register("web", status="critical", Address=address)
    wait_for(lambda: lookup(home, "web.failover.sd.example"), "NXDOMAIN")
    assert lookup(home, "web.failover.consul") == "REFUSED"


def test_long_replies_are_shuffled_and_cut_at_a_record(east):
    register_many(east, 100)
    for kind, size, whole in [("A", 512, False), ("A", 1232, False), ("A", 4096, True),
                              ("SRV", 512, False), ("SRV", 4096, False), ("SRV", 8192, True)]:
        query = dns.message.make_query("web.service.consul", kind, **({"payload": size} if size > 512 else {}))
        with socket.socket(type=socket.SOCK_DGRAM) as client:
            client.settimeout(PATIENCE)
            client.sendto(query.to_wire(), endpoint(east.dns_address))
            wire = client.recv(65535)
        reply = dns.message.from_wire(wire, one_rr_per_rrset=True)
        assert len(wire) <= size and (whole or len(wire) > 0.7 * size)
        assert (len(reply.answer) == 100, not reply.flags & dns.flags.TC) == (whole, whole)
        assert reply.edns == query.edns
        if kind == "SRV":
            assert {str(each[0].target) for each in reply.answer} == set(glue(reply))
    assert len(ask(east, "web.service.consul", "SRV", dns.query.tcp).answer) == 100
    assert len({str(each[0]) for _ in range(5) for each in ask(east, "web.service.consul").answer}) > 40


def test_odd_queries_get_the_right_refusal(east):
    notify = dns.message.make_query("consul", "SOA")
    notify.set_opcode(dns.opcode.NOTIFY)
    assert send(east, notify).rcode() == dns.rcode.NOTIMP
    future = dns.message.make_query("consul", "SOA", use_edns=0)
    future.ednsflags = 1 << 16
    assert send(east, future).rcode() == dns.rcode.BADVERS
    assert ask(east, "consul", rdclass="CH").rcode() == dns.rcode.REFUSED
    assert ask(east, "consul", "AXFR", dns.query.tcp).rcode() == dns.rcode.REFUSED

    query = dns.message.make_query("consul", "SOA", id=7)
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(PATIENCE)
        client.connect(endpoint(east.dns_address))
        for message in (b"", b"short", dns.message.make_response(query).to_wire(), query.to_wire()[:-3]):
            client.send(message)
        first = dns.message.from_wire(client.recv(512))
    assert (first.id, first.rcode()) == (7, dns.rcode.FORMERR)


def test_a_wildcard_listener_answers_from_the_address_that_was_asked(gateway):
    port = free_port()
    east = gateway("east", "--dns", f"0.0.0.0:{port}")
    east.dns_address = f"127.0.0.2:{port}"
    assert lookup(east, "c0000201.addr.consul") == ["192.0.2.1"]


def connect(gateway, cleanup):
    return cleanup.enter_context(socket.create_connection(endpoint(gateway.dns_address), PATIENCE))


def test_tcp_answers_every_pipelined_query(east, cleanup):
    queries = [dns.message.make_query("consul", "SOA", id=n).to_wire() for n in range(300)]
    client = connect(east, cleanup)
    client.sendall(b"".join(struct.pack("!H", len(wire)) + wire for wire in queries))
    client.shutdown(socket.SHUT_WR)
    assert [dns.query.receive_tcp(client)[0].id for _ in queries] == list(range(300))
    assert client.recv(1) == b""


def test_tcp_clients_cannot_hold_the_server(east, cleanup):
    idle = [connect(east, cleanup) for _ in range(300)]
    assert ask(east, "consul", "SOA", dns.query.tcp).answer
    idle[0].settimeout(0)
    assert idle[0].recv(1) == b""

    oversized = connect(east, cleanup)
    oversized.sendall(b"\xff\xff")
    assert oversized.recv(1) == b""
    idle[-1].sendall(b"\x00")
    assert idle[-1].recv(1) == b""


def test_a_bad_domain_or_a_busy_port_is_refused(gateway, east):
    for flags, cause in [(["--dns-domain", "a..b", "--dns", east.dns_address], "a..b"),
                         (["--dns", east.dns_address], "in use")]:
        refused = gateway("west", *flags, ready=False)
        assert refused.wait() != 0 and cause in refused.log()


def expect_all(gateway, cases):
    assert [(name, kind, lookup(gateway, name, kind)) for name, kind, _ in cases] == cases


def test_a_datacenter_may_be_named_as_one(east):
    east.register("web", Address="192.0.2.5")
    expect_all(east, [("web.service.east.dc.consul", "A", ["192.0.2.5"]),
                      ("host-1.node.EAST.dc.consul", "A", ["192.0.2.1"]),
                      ("web.service.default.ns.east.dc.consul", "A", ["192.0.2.5"]),
                      ("web.service.other.ns.consul", "A", "NXDOMAIN"), ("web.service.west.dc.consul", "A", "NXDOMAIN"),
                      ("service.east.dc.consul", "A", []), ("east.dc.consul", "A", []), ("dc.consul", "A", [])])


def test_an_address_in_our_own_domain_is_followed(east):
    for name, address in {"web": "192.0.2.5", "shop": "Web.service.consul.", "front": "shop.service.consul",
                          "lost": "gone.service.consul", "self": "self.service.consul", "ping": "pong.service.consul",
                          "pong": "ping.service.consul", "hosted": "host-1.node.consul"}.items():
        east.register(name, Address=address)
    chain = ask(east, "front.service.consul").answer
    assert [(str(each.name).lower(), str(each[0]).lower()) for each in chain] == [
        ("front.service.consul.", "shop.service.consul."), ("shop.service.consul.", "web.service.consul."),
        ("web.service.consul.", "192.0.2.5")]
    expect_all(east, [("hosted.service.consul", "A", ["192.0.2.1", "host-1.node.consul."]),
                      ("hosted.service.consul", "AAAA", ["host-1.node.consul."]),
                      ("hosted.service.consul", "CNAME", ["host-1.node.consul."]),
                      ("lost.service.consul", "A", "NXDOMAIN"), ("self.service.consul", "A", []),
                      ("ping.service.consul", "A", ["pong.service.consul."])])
    assert glue(ask(east, "hosted.service.consul", "SRV")) == {"host-1.node.consul.": "192.0.2.1"}


def test_a_peers_address_in_the_domain_means_its_own_service(gateway, east):
    west = gateway("west")
    east.register("db", Address="192.0.2.5")
    west.register("db", Address="192.0.2.6")
    west.register("store", Address="db.service.consul")
    west.export({"*": ["east"]})
    pair(east, west)
    wait_for(lambda: lookup(east, "store.service.west.peer.consul"), ["192.0.2.6", "db.service.west.peer.consul."])


def test_a_peers_failover_name_means_its_own_service(gateway, east):
    west = gateway("west")
    east.register("db", Address="192.0.2.5", Tags=["v1"])
    west.register("db", Address="192.0.2.6", Tags=["v1"])
    west.register("store", Address="v1.db.failover.consul")
    west.export({"*": ["east"]})
    pair(east, west)
    wait_for(lambda: lookup(east, "store.service.west.peer.consul"), ["192.0.2.6", "v1.db.service.west.peer.consul."])


def test_a_relayed_alias_leads_only_to_its_origin(gateway, east):
    hub, west = gateway("hub"), gateway("west")
    west.register("db", Address="192.0.2.6")
    west.register("hosted", Address="host-1.node.consul")
    west.put("/v1/catalog/register", {"Node": "n", "Address": "db.service.consul", "Service": {"Service": "store"}})
    west.export({"*": ["hub"]})
    hub.export({"db": ["east"]})
    hub.cli("services", "export", "--name", "*", "--from-peer", "west", "--consumer-peers", "east")
    pair(hub, west)
    pair(hub, east)
    wait_for(lambda: lookup(east, "store.service.hub.peer.consul"), ["192.0.2.6", "db.service.hub.peer.consul."])
    wait_for(lambda: lookup(east, "hosted.service.hub.peer.consul"), [])

    hub.register("db", Address="192.0.2.99")
    wait_for(lambda: lookup(east, "db.service.hub.peer.consul"), ["192.0.2.99"])
    expect_all(east, [(f"{name}.hub.peer.consul", kind, [])
                      for name in ("store.service", "hosted.service", "n.node") for kind in ("A", "SRV")])


def test_a_dual_stack_instance_has_both_families_and_no_alias(east):
    east.register("web", Address="192.0.2.5", TaggedAddresses={"lan_ipv6": {"Address": "2001:db8::5"}})
    east.register("mixed", "a", Address="192.0.2.6")
    east.register("mixed", "b", Address="host.invalid")
    east.put("/v1/catalog/register", {"Node": "six", "Address": "2001:db8::9", "Service": {"Service": "bare"},
                                      "TaggedAddresses": {"lan_ipv4": "192.0.2.9", "wan_ipv4": "192.0.2.99"}})
    east.register("own", node="other", Address="2001:db8::7")
    expect_all(east, [("web.service.consul", "A", ["192.0.2.5"]), ("web.service.consul", "AAAA", ["2001:db8::5"]),
                      ("six.node.consul", "A", ["192.0.2.9"]), ("bare.service.consul", "A", ["192.0.2.9"]),
                      ("own.service.consul", "A", []), ("mixed.service.consul", "A", ["192.0.2.6"]),
                      ("mixed.service.consul", "AAAA", []), ("mixed.service.consul", "CNAME", [])])


def test_a_host_name_is_an_alias_whatever_its_tagged_addresses(east):
    east.register("web", Address="host.invalid", TaggedAddresses={"lan_ipv6": {"Address": "2001:db8::5"}})
    east.put("/v1/catalog/register", {"Node": "n", "Address": "host.invalid", "Service": {"Service": "bare"},
                                      "TaggedAddresses": {"lan_ipv4": "192.0.2.9"}})
    expect_all(east, [(f"{name}.consul", kind, ["host.invalid."])
                      for name in ("web.service", "bare.service", "n.node") for kind in ("A", "AAAA")])


def test_names_above_a_dotted_tag_or_node_exist(east):
    east.register("web", node="a.rack.example", Address="192.0.2.5", Tags=["v1.2"])
    above = ["2.web.service.consul", "_v1.2.service.consul", "2.service.consul", "2.web.failover.consul",
             "rack.example.node.consul", "example.node.consul"]
    beside = ["3.web.service.consul", "v9.2.web.service.consul", "2.db.service.consul", "ample.node.consul",
              "b.rack.example.node.consul"]
    assert lookup(east, "_web._v1.2.service.consul", "SRV") == ["1 1 8080 c0000205.addr.east.consul."]
    expect_all(east, [(name, "A", []) for name in above] + [(name, "A", "NXDOMAIN") for name in beside])
    east.put("/v1/catalog/deregister", {"Node": "a.rack.example"})
    expect_all(east, [(name, "A", "NXDOMAIN") for name in above])


def test_the_do_bit_is_copied(east):
    assert [bool(ask(east, "consul", "SOA", use_edns=0, want_dnssec=wanted).ednsflags & dns.flags.DO)
            for wanted in (True, False)] == [True, False]


def test_merged_imports_answer_names_without_a_peer(gateway):
    east, west = gateway("east", "--failover-peers", "west", "--merge-imports", dns=True), gateway("west")
    west.register("web", Address="192.0.2.6")
    west.export({"web": ["east"]})
    pair(east, west)
    wait_for(lambda: lookup(east, "web.service.consul"), ["192.0.2.6"])
    east.register("web", Address="192.0.2.5")
    assert [lookup(east, f"web.service{site}.consul") for site in ("", ".west.peer")] == [["192.0.2.5"], ["192.0.2.6"]]
    east.register("web", status="critical", Address="192.0.2.5")
    assert lookup(east, "web.service.consul") == ["192.0.2.6"]
