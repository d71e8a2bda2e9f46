"""Random writes, by every route, with random limited tokens: what is outside a token's rights never changes.

The judge here reads the records of two snapshots, and shares no code with the gateway's. RIGHTS_SEED repeats a run.
"""

import collections
import json
import os
import random
import re
from fnmatch import fnmatchcase

import grpc
import pytest

from support import schema
from support.callers import holding, records_in
from support.gateway import ROOT

SERVICES = ["web", "Web", "orders-a", "orders-b", "orders", "payroll"]
NODES = ["n1", "n2", "n3", "hub-1"]
IDS = ["i1", "i2", "i3", "i4"]
CHECKS = ["c1", "c2", "service:i1", "service:i2"]
PEERS = ["shop-1", "shop-2", "shop-*", "shop*", "partner", "*"]
BOOKKEEPING = {"audit", "submission", "progress"}
stored = schema.load("catalog_records")


def write_routes():
    """(method, path) of each route in the source that is not a GET, so that a new one is tried too."""
    source = "".join(path.read_text() for path in sorted((ROOT / "src/api").rglob("*.c")))
    return re.findall(r'\.method = "(PUT|POST|DELETE|PATCH)",\s+\.path = "([^"]+)"', source)


class Writer:
    def __init__(self, chance, admin):
        self.chance, self.pick, self.admin = chance, chance.choice, admin

    def some(self, values):
        return self.chance.sample(values, self.chance.randint(1, 2))

    def rights(self):
        rights = {"Register": self.some(["web", "orders-*", "payroll", "o*"])} if self.chance.random() < 0.7 else {}
        if self.chance.random() < 0.6:
            rights |= {"Export": self.some(["web", "orders-*", "*"]), "To": self.some(["shop-*", "partner", "shop-1"]),
                       "Tunnel": self.chance.random() < 0.4}
        return rights | ({"Node": self.pick(NODES[:2])} if self.chance.random() < 0.35 else {})

    def check(self):
        return {"CheckID": self.pick(CHECKS), "Name": "up", "Status": self.pick(["passing", "critical"])}

    def agent_service(self):
        return {"Name": self.pick(SERVICES), "ID": self.pick(IDS), "Port": self.chance.randint(1, 3)} | self.pick([
            {}, {"Check": {"TTL": "1h"}}, {"Check": self.check() | {"TTL": "1h"}}])

    def registration(self):
        instance = self.pick(IDS)
        service = {"Service": {"Service": self.pick(SERVICES), "ID": instance, "Port": self.chance.randint(1, 3)}}
        return ({"Node": self.pick(NODES), "Address": self.pick(["192.0.2.1"] * 3 + ["192.0.2.2"]),
                 "SkipNodeUpdate": self.chance.random() < 0.5}
                | self.pick([service, service, {}])
                | self.pick([{}, {"Check": self.check() | {"ServiceID": self.pick([instance, "", self.pick(IDS)])}}]))

    def export(self):
        return {"Name": self.pick([*SERVICES, "*"]), "Consumers": [{"Peer": self.pick(PEERS)}]} | self.pick(
            [{}, {}, {}, {"Tunnel": True}, {"FromPeer": "partner"}])

    def exports(self):
        present = self.admin.http("GET", "/v1/config/exported-services/default")
        services = present.json()["Services"] if present.status == 200 else []
        if services and self.chance.random() < 0.5:
            services.pop(self.chance.randrange(len(services)))
        else:
            services.append(self.export())
        return {"Kind": "exported-services", "Name": "default", "Services": services} | self.pick(
            [{}] * 9 + [{"Meta": {"by": "someone"}}])

    def request(self, method, path):
        """The path with its wildcards filled in, and a body."""
        bodies = {
            "/v1/catalog/register": self.registration, "/v1/config": self.exports,
            "/v1/catalog/deregister": lambda: {"Node": self.pick(NODES)} | self.pick(
                [{}, {"ServiceID": self.pick(IDS)}, {"ServiceID": self.pick(IDS)}, {"CheckID": self.pick(CHECKS)}]),
            "/v1/agent/service/register": self.agent_service,
            "/v1/agent/check/register": lambda: self.check() | {"TTL": "1h", "ServiceID": self.pick(["", *IDS])},
            "/v1/agent/check/update/**": lambda: {"Status": self.pick(["passing", "warning"])},
            "/v1/peering/token": lambda: {"PeerName": "intruder"},
            "/v1/tokens": lambda: {"Name": "intruder", "Admin": True}}
        body = bodies.get(path, lambda: None)()
        name = self.pick(CHECKS if "/check/" in path else IDS if "/service/" in path else ["t0", "west"])
        path = path.replace("/*/*", "/exported-services/default").replace("**", name).replace("*", name)
        return method, path + (f"?enable={self.pick(['true', 'false'])}" if "maintenance" in path else ""), body

    def desired(self):
        services = [{"name": self.pick(SERVICES), "id": each} for each in self.some(IDS)]
        exports = {"Kind": "exported-services", "Name": "default", "Services": [self.export()]}
        return [{"text": json.dumps(each)} for each in self.some([{"services": services}, exports, {}])]


def matches(patterns, name):
    return any(fnmatchcase(name.lower(), pattern) for pattern in patterns or ())


def grants(value):
    return {(each.name.lower(), each.from_peer, consumer, right)
            for each in stored.Exports.FromString(value or b"").exports for consumer in each.consumers
            for right in ["seen"] + ["tunnel"] * each.tunnel}


def is_within(name, rights, key, before, after):
    def may_be_on(node):
        return rights.get("Node", node) == node

    def may_register(service):
        return matches(rights.get("Register", ["*"] if "Node" in rights else []), service)

    def services_on(node, instance_id=None):
        instances = [stored.Instance.FromString(value) for records in (before, after) for each, value in records.items()
                     if each.startswith(f"instance/{node}/")]
        return [each.service.name for each in instances if instance_id in (None, each.service.id)]

    def may_change_node(node):
        if "Node" in rights:
            return may_be_on(node)
        return node != "hub-1" and all(map(may_register, services_on(node)))

    table, _, rest = key.partition("/")
    values = [records[key] for records in (before, after) if key in records]
    if table == "instance":
        return all(may_be_on(each.node) and may_register(each.service.name)
                   for each in map(stored.Instance.FromString, values))
    if table == "check":
        return all(may_be_on(each.node) and all(map(may_register, services_on(each.node, each.service_id)))
                   if each.service_id else may_change_node(each.node)
                   for each in (stored.Check.FromString(value).check for value in values))
    if table == "node":
        return may_change_node(rest)
    if table == "exports":
        old, new = (stored.Exports.FromString(records.get(key, b"")) for records in (before, after))
        return old.meta == new.meta and all(
            not relayed and matches(rights.get("Export"), service) and matches(rights.get("To"), consumer)
            and (right == "seen" or rights["Tunnel"])
            for service, relayed, consumer, right in grants(before.get(key)) ^ grants(after.get(key)))
    return table in BOOKKEEPING or key == f"granted/{name}"


@pytest.mark.parametrize("steps", [700, pytest.param(10000, marks=pytest.mark.slow)])
def test_what_is_outside_a_tokens_rights_never_changes(hub, client, steps):
    seed = int(os.environ.get("RIGHTS_SEED", steps))
    chance = random.Random(seed)
    writer, routes = Writer(chance, hub), write_routes()
    open_to_some = [route for route in routes if route[1].startswith(("/v1/agent/", "/v1/catalog/", "/v1/config"))]
    creating = [route for route in open_to_some if route[1].endswith(("/register", "/config"))]
    assert len(routes) > len(open_to_some) >= 14
    weighted = creating * 4 + open_to_some * 2 + [None] * 8 + routes  # None is `apply`.
    hub.token("west")
    tokens = []
    for n in range(12):
        rights = writer.rights()
        holder = holding(hub, hub.http("POST", "/v1/tokens", {"Name": f"t{n}"} | rights).json()["Secret"])
        tokens.append((f"t{n}", rights, holder, client(hub, metadata=holder.metadata)))

    def records():
        return {key: value for key, value in records_in(hub.http("GET", "/v1/snapshot").body).items()
                if not key.startswith("audit/")}

    def attempt(holder, control, route):
        """Whether it was refused, and what it was."""
        if route is not None:
            request = writer.request(*route)
            return holder.http(*request).status != 200, request
        files = writer.desired()
        try:
            control.Provision(files=files)
        except grpc.RpcError:
            return True, files
        return False, files

    changes, before = collections.Counter(), records()
    for step in range(steps):
        if step % 4 == 0:
            hub.http(*writer.request(*chance.choice(creating * 3 + open_to_some)))
            before = records()
        name, rights, holder, control = chance.choice(tokens)
        route = routes[step] if step < len(routes) else chance.choice(weighted)
        refused, request = attempt(holder, control, route)
        after = records()
        for key in before.keys() | after.keys():
            if before.get(key) != after.get(key) and key.split("/")[0] not in BOOKKEEPING:
                assert not refused and is_within(name, rights, key, before, after), (seed, step, rights, request, key)
                changes[key.split("/")[0]] += 1
        before = after
    assert all(changes[table] > 0 for table in ("instance", "check", "exports")), changes
