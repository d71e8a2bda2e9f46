"""packaging/alerts.yml, judged by promtool."""

import json
import re
import subprocess

import pytest

from support.gateway import ROOT, pair

RULES = ROOT / "packaging/alerts.yml"
ALERTS = re.findall(r"- alert: (\w+)", RULES.read_text())

# A value for each minute of half an hour, in promtool's notation.
HEALTHY = {
    "leader": "1x30", "leader_known": "1x30", "ready": "1x30", 'peerings{state="FAILING"}': "0x30",
    "oldest_stale_seconds": "0x30", "nacks_received_total": "3x30", "nacks_sent_total": "2x30",
    'certificate_expiry_timestamp_seconds{listener="peering"}': "172800x30", "tunnel_failures_total": "7x30",
    "loop_turn_seconds_count": "0+1000x30", 'loop_turn_seconds_bucket{le="0.05"}': "0+1000x30",
}

CASES = {
    "all is well": ({}, None),
    "a link is down": ({'peerings{state="FAILING"}': "0x20 1x9"}, "LinkDown"),
    "a link has just dropped": ({'peerings{state="FAILING"}': "0x29 1"}, None),
    "a follower holds no links": ({'peerings{state="FAILING"}': "1x30", "leader": "0x30"}, None),
    "imports are old": ({"oldest_stale_seconds": "0+60x30"}, "StaleImports"),
    "a peer refused": ({"nacks_received_total": "3x25 4x4"}, "Rejections"),
    "we refused": ({"nacks_sent_total": "2x25 3x4"}, "Rejections"),
    "a peering that had refused is deleted": ({"nacks_received_total": "3x25 1x4"}, None),
    "a certificate was not renewed": (
        {'certificate_expiry_timestamp_seconds{listener="peering"}': "7200x30"}, "CertificateExpiring"),
    "flows keep failing": ({"tunnel_failures_total": "0+1x30"}, "FailingFlows"),
    "one flow failed": ({"tunnel_failures_total": "7x27 8x2"}, None),
    "turns are long": ({'loop_turn_seconds_bucket{le="0.05"}': "0+998x30"}, "LongTurns"),
    "nobody leads": ({"leader_known": "1x25 0x4"}, "NoLeader"),
    "it never gets ready": ({"ready": "0x30", "leader_known": "_x30"}, "NoLeader"),
}


def promtool(*arguments):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_rules_are_valid_and_each_has_a_case():
    promtool("check", "rules", RULES)
    assert {f"Peerstream{alert}" for _, alert in CASES.values() if alert} == set(ALERTS)


@pytest.mark.parametrize("case", CASES)
def test_just_the_right_alert_fires(tmp_path, case):
    changes, alert = CASES[case]
    firing = [{"labels": f'{{alertname="Peerstream{alert}"}}', "value": 1}] if alert else []
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [{
        "interval": "1m",
        "input_series": [{"series": f"peerstream_{name}", "values": values}
                         for name, values in (HEALTHY | changes).items()],
        "promql_expr_test": [
            {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "30m", "exp_samples": firing}],
    }]}))
    promtool("test", "rules", tmp_path / "test.yml")


def test_a_gateway_has_every_series_that_the_rules_read(gateway, west):
    east = gateway("east", "--no-peer-metrics")
    pair(east, west)
    metrics = east.http("GET", "/metrics").text
    assert set(re.findall(r"peerstream_(\w+)", RULES.read_text())) == {name.split("{")[0] for name in HEALTHY}
    assert [name for name in HEALTHY if f"\npeerstream_{name}" not in metrics] == []
