"""/metrics"""

import subprocess
import time

from support.gateway import pair
from support.peer import SERVICE
from support.raw_http import metrics
from support.waiting import wait_for


def test_each_peer_has_its_figures(east, west):
    east.register("web")
    east.export({"web": ["west"]})
    east.token("north")
    pair(east, west)
    wait_for(lambda: metrics(west)['peer_imported_instances{peer="east"}'], 1)
    wait_for(lambda: metrics(east)['peer_pending_resources{peer="west"}'], 0)
    figures = metrics(east)
    assert figures['peer_state{peer="west",state="ACTIVE"}'] == figures['peer_state{peer="north",state="PENDING"}'] == 1
    assert figures['peerings{state="ACTIVE"}'] == figures["leader"] == figures["local_instances"] == 1
    assert figures["sent_bytes_total"] == figures['peer_sent_bytes_total{peer="west"}'] > 0
    assert figures['peer_acks_received_total{peer="west"}'] >= 2
    assert 'peer_heartbeat_age_seconds{peer="west"}' in figures
    assert 'peer_heartbeat_age_seconds{peer="north"}' not in figures
    assert 0 < figures['certificate_expiry_timestamp_seconds{listener="peering"}'] - time.time() < 73 * 3600
    text = east.http("GET", "/metrics").body
    checked = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True)
    assert checked.returncode == 0, checked.stderr


def test_a_nack_is_counted(east, far):
    east.register("web")
    east.export({"web": ["far"]})
    far.subscribe(SERVICE)
    far.nack(far.expect("response", id="web"), "no room")
    wait_for(lambda: metrics(east)['peer_nacks_received_total{peer="far"}'], 1)


def test_series_for_each_peer_can_be_left_out(gateway):
    east = gateway("east", "--no-peer-metrics")
    east.token("west")
    figures = metrics(east)
    assert figures['peerings{state="PENDING"}'] == 1
    assert not [series for series in figures if "west" in series]
