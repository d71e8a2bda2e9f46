"""Who is offered tunnels, and the settings that go with them."""

import pytest

from support import schema
from support.gateway import pair

extension = schema.load("peerstream")
OFFER = [("peerstream-extension", "1")]


@pytest.mark.parametrize("agent, metadata, mutual, answer", [
    ("grpc-go/1.56.3", [], False, None),
    ("peerstream/0.1.0", OFFER, True, "1"),
    ("other/9.0", OFFER, True, "1"),
    ("peerstream/0.2.0", OFFER, False, "1"),
    ("peerstream/0.2.0", OFFER, True, "1, tunnels"),
    ("peerstream/0.10.0", OFFER, True, "1, tunnels"),
])
def test_tunnels_are_offered_by_release_and_mutual_tls(east, dialer, authority, agent, metadata, mutual, answer):
    far = dialer(east, east.token("far", **{"ClientCA": authority.pem} if mutual else {}),
                 identity=authority.issue("far") if mutual else None, options=[("grpc.primary_user_agent", agent)])
    headers = dict(far.exchange().open(metadata).call.initial_metadata())
    assert {key: value for key, value in headers.items() if key.startswith("peerstream")} == (
        {"peerstream-extension": answer} if answer else {})


def test_a_dialer_shows_an_acceptor_nothing_new(west, acceptor):
    far = acceptor()
    stream = far.connect(west, UseTunnels=True)
    assert [(key, value) for key, value in stream.metadata.items() if key.startswith("peerstream")] == OFFER
    assert extension.ExchangeRequest.FromString(far.exchanges[0].SerializeToString()).enrol_as == ""


def test_two_gateways_agree_on_tunnels_and_take_their_settings_without_a_new_stream(east, west):
    pair(east, west)
    assert east.stream_status("west")["Tunnels"] and west.stream_status("east")["Tunnels"]
    east.cli("peering", "update", "--name", "west", "--use-tunnels",
             "--reachable-networks", "192.0.2.0/24,2001:db8::/32")
    settings = east.peering("west")["Settings"]
    assert (settings["UseTunnels"], settings["ReachableNetworks"]) == (True, ["192.0.2.0/24", "2001:db8::/32"])
    refused = east.cli("peering", "update", "--name", "west", "--reachable-networks", "192.0.2.1/24", status=1)
    assert "192.0.2.1/24" in refused.stderr
    east.cli("peering", "update", "--name", "west", "--reachable-networks", "")
    assert (east.peering("west")["Settings"]["ReachableNetworks"], east.streams("west")) == ([], 1)


def test_plan_and_apply_know_the_settings_of_tunnels(gateway, tmp_path):
    east = gateway("east", control=True)
    east.token("west")
    file = tmp_path / "west.hcl"
    file.write_text('peering {\n name = "west"\n use_tunnels = true\n'
                    ' reachable_networks = ["192.0.2.0/24"]\n import = ["*"]\n}')
    planned = east.cli("plan", file, status=None).stdout
    assert "use_tunnels = true" in planned and "192.0.2.0/24" in planned and "import" not in planned
    east.cli("apply", file)
    assert east.peering("west")["Settings"]["UseTunnels"]
