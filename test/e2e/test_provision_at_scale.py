"""Work that grows with a desired state or a task's instances is done in slices, and gives the same result."""

import json
import re

from support.gateway import pair
from support.provisioner import api, write_tasks
from support.waiting import wait_for

COUNT = 3000
STEPS_IN_A_SLICE = 2048


def metric(gateway, name):
    return int(re.search(rf"^peerstream_{name} (\d+)", gateway.http("GET", "/metrics").text, re.MULTILINE)[1])


def desired(count, name=lambda n: "web"):
    services = [{"name": name(n), "id": f"web-{n * 7 % count:05}", "address": "192.0.2.1"} for n in range(count)]
    entry = {"Kind": "exported-services", "Services": [{"Name": "*", "Consumers": [{"Peer": "*"}]}], "Name": "default"}
    return [{"text": json.dumps({"services": services})}, {"text": json.dumps(entry)}]


def test_a_large_apply_and_a_large_job_take_many_slices(gateway, client, tmp_path):
    def slices_of(call):
        before = metric(east, "loop_slices_total")
        return call(), metric(east, "loop_slices_total") - before

    east = gateway("east", *write_tasks(tmp_path, {"name": "lb", "services": ["web"]}), control=True)
    control = client(east)
    applied, slices = slices_of(lambda: control.Provision(files=desired(COUNT)))
    # A service is five steps to parse, one to read, and two to plan.
    assert len(applied.changes) == COUNT + 1 and slices >= 8 * COUNT // STEPS_IN_A_SLICE
    job, slices = slices_of(lambda: control.AcquireJob(task="lb"))
    assert [each.id for each in job.instances] == [f"web-{n:05}" for n in range(COUNT)]
    assert slices >= 2 * COUNT // STEPS_IN_A_SLICE
    assert len(east.get("/v1/agent/services")) == COUNT


def test_a_caller_who_leaves_while_its_files_are_read_leaves_nothing(gateway, client):
    east = gateway("east", control=True)
    idle = metric(east, "loop_sliced_work")
    call = client(east).start("Plan", files=desired(20 * COUNT))
    wait_for(lambda: metric(east, "loop_sliced_work") > idle)
    call.cancel()
    wait_for(lambda: metric(east, "loop_sliced_work"), idle)


def test_services_that_share_their_peers_are_each_awaited(gateway, west, client):
    east = gateway("east", control=True)
    control = client(east)
    offline = [f"edge-{n}" for n in range(120)]
    for name in offline:
        east.token(name)
    pair(east, west)
    token = control.Provision(files=desired(1000, lambda n: f"web-{n}")).token
    wait_for(lambda: set(control.Status(token=token).offline) | set(control.Status(token=token).awaited), set(offline))
    assert control.Status(token=token).state == api.StatusResponse.RUNNING
    assert len(west.services("east")) == 1000
