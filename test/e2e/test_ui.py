"""The page at /ui, in headless Chromium."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.browser import Browser
from support.gateway import leader_among, pair
from support.tokens import secret
from support.waiting import wait_for

MARKUP = "<img src=x onerror=document.title='owned'><b>bold"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with contextlib.closing(Browser(tmp_path_factory.mktemp("chromium"))) as browser:
        yield browser


def visit(browser, gateway):
    browser.open(f"http://{gateway.http_address}/ui")


def rows(browser, section):
    return browser.texts(f"#{section} tbody tr")


def column(browser, section, number):
    return browser.texts(f"#{section} td:nth-child({number})")


def test_the_page_follows_the_gateway_and_loads_nothing_else(browser, east, west):
    east.register("web", "web-1")
    east.export({"web": ["west"]})
    west.register("db", status="warning")
    west.export({"db": ["east", "edge-*"], "missing": ["east"]})
    pair(east, west)
    visit(browser, west)
    wait_for(lambda: column(browser, "peerings", 2), ["active"])
    wait_for(lambda: rows(browser, "imports"), ["web east 1 passing"])
    wait_for(lambda: rows(browser, "exports"), ["db east, edge-* 1 warning", "missing east No instances"])
    assert rows(browser, "members") == [f"west-1 {west.address} aliveleader"]

    east.register("web", "web-2", "critical")
    wait_for(lambda: rows(browser, "imports"), ["web east 1 passing1 critical"])
    east.stop()
    wait_for(lambda: column(browser, "peerings", 2), ["failing"])
    wait_for(lambda: east.address in column(browser, "peerings", 8)[0])
    wait_for(lambda: column(browser, "peerings", 3)[0].startswith("down "))
    browser.click("#peerings a")
    wait_for(lambda: "Role dialer" in rows(browser, "detail"))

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
    visit(browser, west)
    wait_for(lambda: column(browser, "imports", 1), [MARKUP])
    browser.click("#imports a")
    wait_for(lambda: [column(browser, "detail", n) for n in (1, 2, 4)], [[MARKUP]] * 3)
    assert browser.texts("#detail-title") == [MARKUP]
    assert browser.evaluate("document.querySelectorAll('img, td b, h2 b').length") == 0
    assert browser.evaluate("document.title") == "west · peerstream"
    with pytest.raises(AssertionError, match="TrustedHTML"):
        browser.evaluate("document.body.innerHTML = '<b>'")


def test_long_lists_are_paged_and_searched(browser, east):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: (east.token(f"edge-{n:02}"), east.register(f"app-{n:02}")), range(30)))
    visit(browser, east)
    for section, prefix in [("peerings", "edge"), ("exports", "app")]:
        wait_for(lambda: column(browser, section, 1), [f"{prefix}-{n:02}" for n in range(12)])
        browser.click(f"#{section} [aria-label='Next page']")
        wait_for(lambda: column(browser, section, 1), [f"{prefix}-{n:02}" for n in range(12, 24)])
    browser.type("#search", "-07")
    wait_for(lambda: column(browser, "peerings", 1) + column(browser, "exports", 1), ["edge-07", "app-07"])
    browser.click("#states [value=FAILING]")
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


def test_jobs_are_listed(browser, gateway, tmp_path):
    config = tmp_path / "tasks.hcl"
    config.write_text('task { name = "lb"  services = ["web"] }')
    east = gateway("east", "--config", config, control=True)
    east.register("web")
    visit(browser, east)
    wait_for(lambda: column(browser, "jobs", 2), ["queued"])
    browser.click("#jobs a")
    wait_for(lambda: "Task lb" in rows(browser, "detail"))


def test_it_asks_for_a_token_where_one_is_needed(browser, gateway, tmp_path):
    admin, read = secret("admin-0123456789abcdef"), secret("read-0123456789abcdef")
    (tmp_path / "admin").write_text(admin)
    (tmp_path / "read").write_text(read)
    east = gateway("east", "--admin-token-file", tmp_path / "admin", "--read-token-file", tmp_path / "read",
                   ready=False)
    wait_for(lambda: east.cli("status", "--token-file", tmp_path / "read", status=None).returncode, 0)
    assert {east.http("GET", f"/ui/{name}").status for name in ("peerings", "imports", "exports")} == {403}

    visit(browser, east)
    wait_for(lambda: browser.texts("#login h2"))
    browser.type("#token", "wrong")
    browser.click("#login button")
    wait_for(lambda: browser.texts("#trouble"))
    assert not rows(browser, "members")
    browser.type("#token", read)
    browser.click("#login button")
    wait_for(lambda: column(browser, "members", 1), ["east-1"])
    assert not browser.texts("#login, #trouble")
