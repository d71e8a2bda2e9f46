"""The page at /ui, in headless Chromium: what it shows and how it is used."""

import contextlib
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.browser import Firefox
from support.gateway import ROOT, leader_among, pair
from support.peer import SERVICE
from support.ports import endpoint, free_address
from support.provisioner import held, write_tasks
from support.waiting import PATIENCE, wait_for

MARKUP = "<img src=x onerror=document.title='owned'><b>bold"


def test_the_page_follows_the_gateway_and_loads_nothing_else(browser, east, west):
    east.register("web", "web-1")
    east.export({"web": ["west"]})
    west.register("db", status="warning")
    west.export({"db": ["east", "edge-*"], "missing": ["east"]})
    pair(east, west)
    browser.visit(west)
    wait_for(lambda: browser.column("peerings", "State"), ["active"])
    wait_for(lambda: browser.rows("imports"), ["web east 1 passing"])
    wait_for(lambda: browser.rows("exports"), ["db east, edge-* 1 warning", "missing east No instances"])
    assert browser.rows("members") == [f"west-1 {west.address} aliveleader"]

    east.register("web", "web-2", "critical")
    wait_for(lambda: browser.rows("imports"), ["web east 1 critical1 passing"])
    east.stop()
    wait_for(lambda: browser.column("peerings", "State"), ["failing"])
    wait_for(lambda: east.address in browser.column("peerings", "Last error")[0])
    wait_for(lambda: browser.column("peerings", "Link")[0].startswith("down "))
    browser.click("#peerings a")
    wait_for(lambda: "Role dialer" in browser.rows("detail"))

    assert not browser.reported("Runtime.exceptionThrown") + browser.reported("Log.entryAdded")
    assert all(sent["request"]["url"].startswith((f"http://{west.http_address}/", "data:"))
               for sent in browser.reported("Network.requestWillBeSent"))
    west.stop()
    wait_for(lambda: browser.texts("#live"), ["Out of date"])
    west.start()
    wait_for(lambda: browser.texts("#live"), ["Live"], timeout=60)


def test_text_from_a_peer_stays_text(browser, east, west):
    east.register(MARKUP, node=MARKUP, Tags=[MARKUP])
    east.export({"*": ["west"]})
    pair(east, west)
    browser.visit(west)
    wait_for(lambda: browser.column("imports", "Service"), [MARKUP])
    browser.click("#imports a")
    wait_for(lambda: [browser.column("detail", title) for title in ("ID", "Node", "Tags")], [[MARKUP]] * 3)
    assert browser.texts("#detail-title") == [MARKUP]
    assert browser.evaluate("document.querySelectorAll('img, td b, h2 b').length") == 0
    assert browser.evaluate("document.title") == "west · peerstream"
    with pytest.raises(AssertionError, match="TrustedHTML"):
        browser.evaluate("document.body.innerHTML = '<b>'")


def test_long_lists_are_paged_and_searched(browser, east):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: (east.token(f"edge-{n:02}"), east.register(f"app-{n:02}")), range(30)))
    browser.visit(east)
    for section, prefix in [("peerings", "edge"), ("exports", "app")]:
        wait_for(lambda: browser.texts(f"#{section} a"), [f"{prefix}-{n:02}" for n in range(12)])
        browser.click(f"#{section} [aria-label='Next page']")
        wait_for(lambda: browser.texts(f"#{section} a"), [f"{prefix}-{n:02}" for n in range(12, 24)])
    browser.type("#search", "-07")
    wait_for(lambda: browser.texts("#peerings a, #exports a"), ["edge-07", "app-07"])
    browser.click("#states [data-state=FAILING]")
    wait_for(lambda: browser.texts("#peerings p"), ["Nothing matches."])
    assert browser.texts("#states b") == ["30", "0", "30", "0", "0", "0"]
    assert not any("/v1/peerings" in sent["request"]["url"] for sent in browser.reported("Network.requestWillBeSent"))


def test_a_follower_pages_the_leaders_peerings(start_cluster, etcd, west, gateway):
    members = start_cluster("east", etcd, size=2)
    leader = leader_among(members)
    follower = next(member for member in members if member is not leader)
    north = gateway("north")
    pair(leader, north)
    pair(west, leader)
    leader.token("spare")
    west.stop()

    def page(query=""):
        found = follower.get(f"/ui/peerings?{query}")
        return found["Total"], [row["Name"] for row in found["Rows"]]

    wait_for(page, (3, ["west", "spare", "north"]))
    assert page("offset=1&limit=1") == (3, ["spare"])
    assert page(f"offset={2 ** 63 - 1}") == (3, [])
    assert page("state=ACTIVE") == page("search=NOR") == (1, ["north"])
    wait_for(lambda: page(f"search={west.address}"), (1, ["west"]))
    assert follower.get("/ui/peerings?search=nothing")["States"] == {
        "ACTIVE": 1, "FAILING": 1, "PENDING": 1, "ESTABLISHING": 0, "TERMINATED": 0}
    assert follower.http("GET", "/ui/peerings?limit=few").status == 400


def test_enter_twice_on_next_page_goes_two_pages_on(browser, east):
    east.register_many([(f"app-{n:02}", None) for n in range(30)])
    browser.visit(east)
    wait_for(lambda: browser.texts("#exports a"))
    browser.evaluate("document.querySelector(`#exports [aria-label='Next page']`).focus()")
    for first in ("app-12", "app-24"):
        browser.press_enter()
        wait_for(lambda: browser.texts("#exports a")[0], first)
    browser.press_enter()
    assert browser.evaluate("[location.hash, document.activeElement.ariaLabel]") == ["#exports-from=24", "Next page"]


def test_a_link_holds_the_search_the_tile_and_the_panel(browser, east, west):
    pair(east, west)
    east.token("western")
    east.token("north")
    browser.visit(east)
    wait_for(lambda: len(browser.rows("peerings")), 3)
    browser.type("#search", "West")
    browser.click("#states [data-state=PENDING]")
    wait_for(lambda: browser.texts("#peerings a"), ["western"])
    browser.click("#peerings a")

    browser.open(browser.evaluate("location.href"))
    wait_for(lambda: browser.texts("#peerings a, #detail-title, [aria-pressed=true]"),
             ["2 Pending", "western", "western"])
    assert browser.evaluate("document.querySelector('#search').value") == "West"
    browser.click("#detail-top button")
    wait_for(lambda: browser.evaluate("location.hash"), "#search=West&state=PENDING")


def test_a_search_finds_any_script_and_those_who_get_a_service(browser, east):
    for name in ("Überweisung", "db", "web"):
        east.register(name)
    east.token("shop-7")
    east.export({"db": ["partner"], "web": ["shop-*"]})
    browser.visit(east)
    wait_for(lambda: len(browser.rows("exports")), 3)
    for search, found in [("Überweisung", "Überweisung"), ("partn", "db"), ("üBER", "Überweisung"), ("shop-7", "web")]:
        browser.type("#search", search)
        wait_for(lambda: browser.texts("#exports a"), [found])


def test_exported_to_agrees_with_explain(browser, east, west):
    west.register("db")
    west.export({"db": ["east"]})
    for name in ("web", "consul"):
        east.register(name)
    east.register("sidecar", Kind="connect-proxy", Proxy={"DestinationServiceName": "web"})
    to_west = {"Consumers": [{"Peer": "west"}]}
    east.put("/v1/config", {"Kind": "exported-services", "Name": "default", "Services": [
        {"Name": "*"} | to_west, {"Name": "web"} | to_west, {"Name": "db", "FromPeer": "west"} | to_west]})
    pair(east, west)
    browser.visit(east)
    wait_for(lambda: browser.rows("imports"), ["db west 1 passing"])
    assert browser.rows("exports") == ["consul nobody 1 passing", "sidecar nobody 1 passing", "web west 1 passing"]
    wait_for(lambda: west.services("east"), {"web"})


def test_a_services_panel_has_the_critical_first_and_a_next_page(browser, east):
    east.register_many([("web", f"web-{n}") for n in range(210)], status="warning")
    east.register("web", "last", "critical")
    east.register("web", "fine")
    browser.visit(east, "#service=web")
    wait_for(lambda: browser.column("detail", "ID")[:1], ["last"])
    seen = []
    for first in range(1, 212, 50):
        wait_for(lambda: browser.texts("#detail .heading > .note"), [f"{first}–{min(first + 49, 212)} of 212"])
        seen += browser.column("detail", "ID")
        browser.click("#detail [aria-label='Next page']")
    assert len(set(seen)) == 212 and seen[-1] == "fine"


def test_a_peerings_services_open_whatever_their_names(browser, east, west):
    east.register("..", "dots", Tags=["a\u202e", "first", "second"])
    east.export({"*": ["west"]})
    pair(east, west)
    for site, peer, card in [(west, "east", "imported"), (east, "west", "exported")]:
        browser.visit(site, f"#peering={peer}")
        wait_for(lambda: browser.texts(f"#panel-{card} a"), [".."])
        browser.click(f"#panel-{card} a")
        wait_for(lambda: browser.column("detail", "ID"), ["dots"])
    lefts = browser.evaluate("[...document.querySelectorAll('[data-title=Tags] bdi')].map((tag) => tag.offsetLeft)")
    assert len(lefts) == 3 and lefts == sorted(lefts)


def test_a_peers_rejections_are_shown(browser, east, far):
    east.register("web")
    east.export({"web": ["far"]})
    far.nack(far.subscribe(SERVICE).expect("response", id="web"), MARKUP)
    browser.visit(east, "#peering=far")
    wait_for(lambda: MARKUP in "".join(browser.rows("panel-rejected")))
    wait_for(lambda: browser.column("peerings", "Last error"), ["The peer rejected 1 of our resources"])


@pytest.mark.parametrize("width", [390, 800, 1400])
def test_health_causes_and_close_stay_in_view(browser, east, west, width):
    name = "w" * 300
    for n, status in enumerate(["passing", "warning", "critical"]):
        west.register(name, f"{name}-{n}", status)
    pair(east, west)
    east.stop()
    browser.visit(west)
    browser.resize(width, 800)
    wait_for(lambda: east.address in "".join(browser.column("peerings", "Last error")))
    assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth")
    browser.evaluate("document.querySelector('#exports').scrollIntoView()")
    assert browser.texts("#exports .badge") == ["1 critical", "1 warning", "1 passing"]
    assert browser.in_view("#exports .badge")

    browser.click("#exports a")
    wait_for(lambda: len(browser.rows("detail")), 3)
    assert browser.evaluate("detail.scrollTop = 1e6; detail.scrollWidth <= detail.clientWidth")
    assert browser.in_view("#detail-title, #detail-top button")


@pytest.fixture
def job(gateway, client, tmp_path):
    """A gateway with a running job, and a function that stores events in its log."""
    east = gateway("east", *write_tasks(tmp_path, {"name": "lb", "services": ["web"]}), control=True)
    east.register("web")
    worker = client(east)
    lock = held(worker.AcquireJob(task="lb"))
    return east, lambda events: worker.StoreLog([lock | {"event": event} for event in events])


def test_a_job_shows_terraforms_resources(browser, job):
    east, log = job
    log((ROOT / "test/fixtures/terraform/apply.jsonl").read_text().splitlines())
    browser.visit(east)
    wait_for(lambda: browser.column("jobs", "State"), ["running"])
    browser.click("#jobs a")
    wait_for(lambda: browser.texts("#panel-resources .badge"), ["complete", "complete", "errored"])
    assert "Task lb" in browser.rows("detail") and "exit status 3" in browser.rows("panel-resources")[-1]


def test_a_log_follows_at_its_end_and_holds_still_elsewhere(browser, job):
    east, log = job

    def print_and_wait(first, last):
        log(f"line {n}" for n in range(first, last + 1))
        wait_for(lambda: browser.texts("#log-lines > :last-child bdi"), [f"line {last}"])

    def evaluate(expression):
        return browser.evaluate(f"{{ const box = document.querySelector('#log-lines'); {expression} }}")

    log(f"line {n}" for n in range(1, 300))
    browser.visit(east, "#job=lb-1")
    for first, last in [(300, 300), (301, 600)]:
        print_and_wait(first, last)
        assert evaluate("box.scrollTop > 0 && box.scrollHeight - box.scrollTop - box.clientHeight < 4")
    evaluate("box.scrollTop = 100; getSelection().selectAllChildren(box.children[9].lastChild)")
    selected = browser.evaluate("String(getSelection())")
    print_and_wait(601, 1700)
    assert selected and evaluate("[box.scrollTop, String(getSelection())]") == [100, selected]
    assert browser.texts("#log-lines bdi")[-1700:] == [f"line {n}" for n in range(1, 1701)]


def test_a_log_says_when_its_start_is_gone(browser, job):
    east, log = job
    log(f"{n:02000}" for n in range(700))
    browser.visit(east, "#job=lb-1")
    wait_for(lambda: "".join(browser.texts("#log-lines > p:first-child")).startswith("Lines 1 to "))


def test_tunnels_listeners_and_changes_are_listed(browser, east, west):
    pair(east, west)
    address = free_address()
    west.cli("listeners", "add", "--listen", address, "--service", "db", "--peer", "east")
    with contextlib.suppress(ConnectionResetError), socket.create_connection(endpoint(address), PATIENCE) as client:
        client.recv(1)
    browser.visit(west)
    wait_for(lambda: browser.column("tunnels", "Failures"), ["1"])
    assert "db" in browser.column("tunnels", "Last failure")[0]
    assert browser.rows("listeners")[0].startswith(f"{address} db east")
    assert address in browser.rows("audit")[0]


def test_a_failing_kubernetes_is_shown(browser, gateway, tmp_path):
    server = f"https://{free_address()}"
    (tmp_path / "kubeconfig").write_text(json.dumps({
        "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": server}}], "users": [{"name": "u", "user": {"token": "t"}}]}))
    east = gateway("east", "--kubernetes", tmp_path / "kubeconfig", "--kubernetes-namespaces", "shop")
    browser.visit(east)
    wait_for(lambda: browser.texts("#kubernetes .badge"), ["failing"])
    assert browser.column("kubernetes", "Object") == [server]
    assert "Kubernetes: failing since" in east.cli("status").stdout


def test_it_works_over_https(browser, gateway, authority):
    leaf = authority.issue("127.0.0.1")
    east = gateway("east", "--http-cert", leaf.cert_file, "--http-key", leaf.key_file, ready=False)
    east.cli("status", "--wait", "30s", "--http-addr", f"https://{east.http_address}", "--ca-file", authority.file)
    browser.call("Security.setIgnoreCertificateErrors", ignore=True)
    browser.open(f"https://{east.http_address}/")
    wait_for(lambda: browser.texts("#live") + browser.column("members", "Member"), ["Live", "east-1"])


@pytest.mark.slow
def test_one_pass_in_firefox(east, west, tmp_path, spawn, cleanup):
    east.register(MARKUP, "web-1", "warning")
    east.export({"*": ["west"]})
    pair(east, west)
    firefox = Firefox(tmp_path, spawn, cleanup)
    firefox.visit(west)
    wait_for(lambda: firefox.rows("imports"), [f"{MARKUP} east 1 warning"])
    firefox.click("#imports a")
    wait_for(lambda: firefox.column("detail", "ID"), ["web-1"])
    west.stop()
    wait_for(lambda: firefox.column("detail", "Health"), ["was warning"])
    assert firefox.in_view("#detail-trouble, #detail-top button")


def test_a_page_of_thousands_of_services_is_the_sorted_one(gateway, tmp_path):
    names = [f"S{n * 7919 % 5000:04}" for n in range(5000)]
    (tmp_path / "east.json").write_text(json.dumps({"services": [{"name": name} for name in names]}))
    east = gateway("east", "--config", tmp_path / "east.json")
    east.export({"absent": ["west"], "s0001": ["west"]})
    for offset in (0, 700, 4995):
        page = east.get(f"/ui/exports?offset={offset}&limit=12")
        assert [row["Name"] for row in page["Rows"]] == ["absent", *sorted(names)][offset:offset + 12]
        assert page["Total"] == 5001
