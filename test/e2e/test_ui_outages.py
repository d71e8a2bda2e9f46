"""The page at /ui when something is wrong, which is when people open it."""

import re

import pytest

from support.gateway import leader_among, pair
from support.tokens import secret
from support.waiting import wait_for

OLD = re.compile(r"The gateway does not answer\. What you see is (\d+) s old\. Trying again\.")


def seconds_old(browser, banner="#trouble"):
    found = OLD.fullmatch("".join(browser.texts(banner)))
    return found and int(found[1])


def test_a_frozen_gateway_is_told_before_any_request_times_out(browser, east):
    east.register("web")
    browser.visit(east)
    wait_for(lambda: browser.texts("#live, #exports .badge"), ["Live", "1 passing"])
    east.pause()
    first = wait_for(lambda: seconds_old(browser))
    assert not browser.reported("Network.loadingFailed")
    assert browser.texts("#live, #exports .badge") == ["Out of date", "was 1 passing"] and not browser.texts(".good")

    browser.click("#exports a")
    wait_for(lambda: browser.texts("#detail-title, #detail-body"), ["web", "Waiting for the gateway…"])
    wait_for(lambda: seconds_old(browser, "#detail-trouble") > first)
    east.resume()
    wait_for(lambda: browser.texts("#live, .trouble") + browser.column("detail", "Health"), ["Live", "passing"])


def test_a_stopped_gateway_is_told_in_a_panel_and_far_down_a_phone(browser, east, west):
    pair(east, west)
    east.register_many([(f"app-{n}", None) for n in range(12)])
    browser.visit(east, "#peering=west")
    browser.resize(390, 600)
    wait_for(lambda: "State active" in browser.rows("detail") and browser.rows("exports"))
    assert browser.evaluate("detail.scrollTop = 1e6; detail.scrollTop") > 0
    east.stop()
    wait_for(lambda: seconds_old(browser, "#detail-trouble"))
    assert browser.in_view("#detail-trouble") and "State was active" in browser.rows("detail")

    browser.click("#detail-top button")
    assert browser.evaluate("scrollTo(0, 1e6); scrollY") > 0
    assert browser.in_view("#trouble")
    assert browser.column("peerings", "State") == ["was active"] and not browser.column("peerings", "Link")
    ages = browser.texts("time")
    wait_for(lambda: browser.texts("time") != ages)
    browser.click("#exports a")
    wait_for(lambda: browser.texts("#detail-body"), ["Waiting for the gateway…"])


def test_a_member_without_etcd_does_not_vouch_for_the_others(browser, start_cluster, etcd):
    first, second = start_cluster("east", etcd, size=2)
    browser.visit(first)
    wait_for(lambda: browser.texts("#live"), ["Live"])
    etcd.members[0].pause()
    second.kill()
    wait_for(lambda: "these states may be out of date" in "".join(browser.texts("#trouble")))
    assert browser.texts("#live") == ["Out of date"] and not browser.texts(".good")
    etcd.members[0].resume()
    wait_for(lambda: browser.texts("#live") + browser.column("members", "State"), ["Live", "aliveleader", "lost"])


def test_an_import_from_a_stopped_peer_is_marked_with_its_age(browser, east, west):
    east.register("web")
    east.export({"web": ["west"]})
    pair(east, west)
    browser.visit(west, "#service=web&peer=east")
    wait_for(lambda: browser.column("detail", "Health"), ["passing"])
    east.stop()
    for place in ("#detail", "#imports"):
        wait_for(lambda: re.search(r"stale for \d+ s", " ".join(browser.texts(f"{place} .badge"))))
        assert not browser.texts(f"{place} .good")


def test_a_link_is_down_since_its_leader_froze(browser, start_cluster, etcd, west, relay):
    members = start_cluster("east", etcd, size=2)
    leader = leader_among(members)
    follower = next(member for member in members if member is not leader)
    wire = relay(west.address)
    pair(west, leader, via=wire)
    browser.visit(follower)
    # Long enough for an age that counts from the link's start to be told from the true one.
    wait_for(lambda: re.fullmatch(r"up (1[2-9]|[2-5]\d) s", "".join(browser.column("peerings", "Link"))))
    leader.pause()
    frozen_at = browser.evaluate("Date.now()")
    wire.cut()
    down = wait_for(lambda: re.fullmatch(r"down (\d+) s", "".join(browser.column("peerings", "Link"))), timeout=60)
    assert int(down[1]) < (browser.evaluate("Date.now()") - frozen_at) / 1000 + 8


@pytest.fixture
def guarded(gateway, tmp_path):
    (tmp_path / "admin").write_text(secret("admin-0123456789abcdef"))
    (tmp_path / "read").write_text(secret("read-0123456789abcdef"))
    east = gateway("east", "--admin-token-file", tmp_path / "admin", "--read-token-file", tmp_path / "read")
    east.cli("services", "export", "--name", "web", "--consumer-peers", "west", "--token-file", tmp_path / "admin")
    return east


def sign_in(browser, token):
    wait_for(lambda: browser.texts("#login h2"))
    browser.type("#token", token)
    browser.click("#login button")


@pytest.mark.parametrize("token", ["wrong", "пароль", "   ", "read-0123456789abcdefы"])
def test_a_wrong_token_is_called_wrong(browser, guarded, token):
    lists = ("peerings", "imports", "exports", "instances?service=web")
    assert {guarded.http("GET", f"/ui/{name}").status for name in lists} == {403}
    browser.visit(guarded)
    sign_in(browser, token)
    wait_for(lambda: "".join(browser.texts("#trouble")).startswith("Wrong token"))
    assert not browser.rows("members")


def test_a_changed_token_brings_back_the_form_and_only_an_admin_sees_changes(browser, guarded, tmp_path):
    browser.visit(guarded, "#service=web")
    sign_in(browser, "read-0123456789abcdef")
    wait_for(lambda: browser.texts("#live, #detail-title, #login, .trouble, #audit"), ["Live", "web"])

    (tmp_path / "read").write_text(secret("other-0123456789abcdef"))
    guarded.reload()
    wait_for(lambda: browser.texts("#login h2"))
    assert browser.in_view("#token") and not browser.texts("#detail, main")
    assert browser.evaluate("document.querySelectorAll('main td').length") == 0

    sign_in(browser, "admin-0123456789abcdef")
    wait_for(lambda: "west" in "".join(browser.column("audit", "After")))
    assert browser.texts("#detail-title") == ["web"]
