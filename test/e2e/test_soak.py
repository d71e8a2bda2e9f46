"""`make soak`: a hub under churn and reconnects, whose memory and descriptors must stay flat."""

import contextlib
import itertools
import os
import random
import statistics
import time

import pytest

from support.gateway import bulk, pair
from support.peer import LIST, SERVICE
from support.waiting import wait_for

SECONDS = int(os.environ.get("SOAK_SECONDS", 120))
FLAGS = ("--heartbeat-interval", "500ms", "--heartbeat-timeout", "5s", "--log-level", "info")
EDGES, SERVICES = 3, 20


class Churn:
    """Changes whose names never repeat, so that whatever is kept for a name that has gone adds up."""

    def __init__(self, hub, edges, wans, dialer):
        self.hub, self.edges, self.wans, self.dialer = hub, edges, wans, dialer
        self.chance, self.serials, self.live = random.Random(1), itertools.count(), []

    def replace_an_instance(self):
        gateway, serial = self.chance.choice([self.hub, *self.edges]), next(self.serials)
        name = self.chance.choice([f"s{serial % SERVICES}", f"brief{serial}"])
        gateway.register(name, f"i{serial}", self.chance.choice(["passing", "critical"]), f"n{serial}", Tags=bulk(1000))
        self.live.append((gateway, f"n{serial}"))
        if len(self.live) > 200:
            gateway, node = self.live.pop(0)
            gateway.put("/v1/catalog/deregister", {"Node": node})

    def break_a_link(self):
        wan = self.chance.choice(self.wans)
        self.chance.choices([wan.drop, wan.black_hole], [9, 1])[0]()

    def visit(self):
        """A plain peer pairs anew, is refused once, trades a service and leaves."""
        with contextlib.closing(self.dialer(self.hub, self.hub.token("visitor", Revoke=True))) as visitor:
            visitor.refusal()
            stream = visitor.connect().subscribe(SERVICE, LIST)
            stream.push_service(f"visit{next(self.serials)}", {"one": "passing"})
            stream.accept("exported-service-list")

    def round(self):
        for _ in range(30):
            self.replace_an_instance()
            self.hub.get(f"/v1/health/service/absent{next(self.serials)}?index=1&wait=10ms")
        self.break_a_link()
        self.visit()


@pytest.mark.slow
def test_memory_and_descriptors_stay_flat(gateway, relay, dialer):
    hub, edges = gateway("hub", *FLAGS), [gateway(f"edge{n}", *FLAGS) for n in range(EDGES)]
    wans = [relay(hub.address, delay=0.02) for _ in edges]
    for edge, wan in zip(edges, wans):
        pair(hub, edge, via=wan)
    samples = {each: [] for each in (hub, *edges)}
    for each in samples:
        each.export({"*": ["*"]})

    churn, began = Churn(hub, edges, wans, dialer), time.monotonic()
    while time.monotonic() - began < SECONDS:
        churn.round()
        for each, history in samples.items():
            history.append((each.memory() / 2**20, each.descriptors()))

    for edge in edges:
        wait_for(lambda: (edge.services("hub"), hub.services(edge.datacenter)), (hub.services(), edge.services()), 90)
    rounds = len(samples[hub])
    print(f"\n{rounds} rounds of 30 changes, a broken link and a new pairing. Medians by quarter of the run:")
    quarters = {each: [[statistics.median(column) for column in zip(*history[rounds * n // 4:rounds * (n + 1) // 4])]
                       for n in range(4)] for each, history in samples.items()}
    for each, figures in quarters.items():
        print(f"{each.node:8}", *(f"{memory:6.1f} MiB {descriptors:3.0f} fds" for memory, descriptors in figures))
    # The first quarter fills the caches.
    for _, (memory, descriptors), _, (last_memory, last_descriptors) in quarters.values():
        assert last_memory < memory * 1.1 and last_descriptors <= descriptors + 2
