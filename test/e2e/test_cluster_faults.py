"""Three gateways, three etcd members and a peer, under steady writes and seeded faults.

FAULT_SEED chooses the faults; the timing of real processes still varies from run to run.
"""

import collections
import concurrent.futures
import contextlib
import http.client
import itertools
import os
import random
import threading
import time

import grpc
import pytest

from support import schema
from support.gateway import pair
from support.waiting import PATIENCE, wait_for

EXPORTS = "/v1/config/exported-services/default"
QUICK_HEARTBEATS = ["--heartbeat-interval", "500ms", "--heartbeat-timeout", "2s"]
WATCHED = ["/v1/catalog/nodes", "/v1/catalog/services", "/v1/catalog/services?peer=west"]


class Site:
    """The cluster. Each member's links to etcd, and its own port, go through relays that can be cut."""

    def __init__(self, gateway, etcd, relay):
        self.etcd, self.members, self.fronts, self.uplinks = etcd, [], {}, {}
        for _ in range(3):
            member = gateway("east", "--etcd", "127.0.0.1:1", ready=False)
            member.kill()
            self.fronts[member] = relay(member.address)
            self.uplinks[member] = [relay(each.address) for each in etcd.members]
            member.flags = ["--advertise", self.fronts[member].address, "--etcd-no-compaction", *QUICK_HEARTBEATS,
                            "--etcd", ",".join(each.address for each in self.uplinks[member]),
                            *(["--join", self.members[0].join_token()] if self.members else [])]
            self.members.append(member.start())

    def leader(self):
        def agreed():
            named = {member.leader() for member in self.members}
            return next((member for member, front in self.fronts.items() if named == {front.address}), None)

        return wait_for(agreed, timeout=2 * PATIENCE)

    def faults(self, member, etcd_member):
        """{name: (strike, mend)}"""
        def each(relays, verb):
            return lambda: [getattr(relay, verb)() for relay in relays]

        uplinks, front = self.uplinks[member], [self.fronts[member]]
        return {
            "kill": (member.kill, lambda: member.start(ready=False)),
            "freeze": (member.pause, member.resume),
            "cut off": (each(uplinks + front, "stall"), each(uplinks + front, "restore")),
            "kill an etcd": (etcd_member.kill, etcd_member.start),
            "stop": (member.stop, lambda: member.start(ready=False)),
            "freeze an etcd": (etcd_member.pause, etcd_member.resume),
            "cut from etcd": (each(uplinks, "cut"), each(uplinks, "restore")),
            "close the port": (each(front, "cut"), each(front, "restore")),
            "forget links": (each(uplinks + front, "black_hole"), lambda: None),
            "kill all etcd": (self.etcd.kill, self.etcd.start),
        }


def attempt(member, method, path, body=None):
    """The reply if it is a 200, and None if the member is away."""
    with contextlib.suppress(OSError, http.client.HTTPException):
        reply = member.http(method, path, body, timeout=1)
        assert reply.status in (200, 503), reply.text
        return reply if reply.status == 200 else None


class Load:
    """Clients that run until `over` is set, and what they were promised."""

    def __init__(self, members, west):
        self.members, self.west, self.over = members, west, threading.Event()
        self.acknowledged, self.offered, self.counts = set(), set(), collections.Counter()

    def beats(self, pause):
        return itertools.takewhile(lambda _: not self.over.wait(pause), itertools.count())

    def register(self, member):
        for n in self.beats(0.1):
            name = f"{member.node}-{n}"
            body = {"Node": "host-1", "Address": "192.0.2.1", "Service": {"ID": name, "Service": f"s{n // 20}"}}
            if attempt(member, "PUT", "/v1/catalog/register", body):
                self.acknowledged.add(name)

    def count_up(self, member):
        for _ in self.beats(0.1):
            if reply := attempt(member, "GET", EXPORTS):
                entry = reply.json()
                entry["Meta"]["count"] = str(int(entry["Meta"]["count"]) + 1)
                reply = attempt(member, "PUT", f"/v1/config?cas={entry['ModifyIndex']}", entry)
                self.counts[member, reply.json() if reply else "in doubt"] += 1

    def read(self, member):
        indexes, imports = collections.Counter(), set()
        for _ in self.beats(0.1):
            for path in WATCHED:
                if reply := attempt(member, "GET", path):
                    assert reply.index >= indexes[path], f"the index of {path} fell on {member}"
                    indexes[path] = reply.index
                    if "peer" in path:
                        assert imports <= set(reply.json()), f"an import vanished on {member}"
                        imports = set(reply.json())

    def offer(self):
        for n in self.beats(0.5):
            self.west.register(f"w{n}")
            self.offered.add(f"w{n}")

    def start(self, pool):
        jobs = (self.register, self.count_up, self.read)
        return [pool.submit(self.offer)] + [pool.submit(job, member) for job in jobs for member in self.members]

    def total(self, outcome):
        return sum(self.counts[member, outcome] for member in self.members)


def instances(gateway, peer=""):
    return {entry["Service"]["ID"] for entry in gateway.get(f"/v1/health/services?peer={peer}")}


def history(etcd):
    """Every change that etcd has ever made under the cluster's prefix."""
    wire, prefix = schema.load("etcd"), b"/peerstream/east/."
    span = {"key": prefix, "end": prefix + b"~"}
    with grpc.insecure_channel(etcd.members[0].address, [("grpc.enable_http_proxy", 0)]) as channel:
        def call(kind, path, request, reply_type):
            return kind(f"/etcdserverpb.{path}", lambda message: message.SerializeToString(),
                        reply_type.FromString)(request, timeout=PATIENCE)

        newest = call(channel.unary_unary, "KV/Range", wire.Range(**span, keys_only=True), wire.RangeReply)
        last = max(item.mod_revision for item in newest.items)
        request = wire.Watch(create=span | {"start_revision": 1, "fragment": True})
        for reply in call(channel.stream_stream, "Watch/Watch", iter([request]), wire.WatchReply):
            for event in reply.events:
                yield event.item.key.removeprefix(prefix).decode(), event
                if event.item.mod_revision >= last:
                    return


def check_fences(etcd):
    """Each write names its leader's term, which must be the one in office. Returns the number of terms."""
    in_office, terms = None, set()
    for name, event in history(etcd):
        if name == "live/office/leader":
            in_office = None if event.deleted else event.item.create_revision
        elif name.startswith(("live/log/", "checkpoint/")) and not event.deleted:
            assert int(name.split("/")[-2]) == in_office, f"a deposed leader wrote {name}"
            terms.add(in_office)
    return len(terms)


def check_outcome(site, west, load):
    leader = site.leader()
    wait_for(lambda: attempt(leader, "GET", "/v1/catalog/nodes?consistent"))
    assert load.acknowledged <= instances(leader), "an acknowledged write was lost"
    wait_for(lambda: len({frozenset(each) for each in [*map(instances, site.members), instances(west, "east")]}), 1)
    wait_for(lambda: [instances(member, "west") for member in site.members], [load.offered] * 3)
    count = int(leader.get(EXPORTS)["Meta"]["count"])
    assert 0 < load.total(True) <= count <= load.total(True) + load.total("in doubt")


@pytest.mark.parametrize("rounds", [4, pytest.param(100, marks=pytest.mark.slow)])
def test_faults_lose_nothing(gateway, start_etcd, relay, rounds):
    seed = int(os.environ.get("FAULT_SEED", 1))
    print(f"FAULT_SEED={seed}")
    chance = random.Random(seed)
    site, west = Site(gateway, start_etcd(size=3), relay), gateway("west", *QUICK_HEARTBEATS)
    west.export({"*": ["east"]})
    site.members[0].put("/v1/config", {"Kind": "exported-services", "Name": "default", "Meta": {"count": "0"},
                                       "Services": [{"Name": "*", "Consumers": [{"Peer": "west"}]}]})
    pair(site.members[0], west)

    load = Load(site.members, west)
    with concurrent.futures.ThreadPoolExecutor(10) as pool, contextlib.ExitStack() as at_last:
        at_last.callback(load.over.set)
        clients = load.start(pool)
        for number in range(rounds):
            # The first rounds try each fault on the leader, for longer than its lease. The rest is chance.
            victim = site.leader()
            faults = site.faults(victim, chance.choice(site.etcd.members))
            name, seconds = [*faults, None][min(number, len(faults))], 4
            if name is None:
                victim = chance.choice([victim, *site.members])
                faults = site.faults(victim, chance.choice(site.etcd.members))
                name, seconds = chance.choice(list(faults)), chance.uniform(0, 6)
            print(f"{time.strftime('%T')} {name} for {seconds:.1f} s, with {victim}")
            strike, mend = faults[name]
            time.sleep(chance.uniform(0, 1))
            strike()
            time.sleep(seconds)
            mend()
    for client in clients:
        client.result()

    check_outcome(site, west, load)
    terms = check_fences(site.etcd)
    assert terms >= 4
    print(f"{len(load.acknowledged)} registrations and {load.total(True)} check-and-sets acknowledged, "
          f"{load.total('in doubt')} in doubt, {terms} leaders")
