"""The gateway's own authority, an operator's PKI in its place, and what a failed handshake says."""

import shutil
import ssl
import subprocess

import grpc
import pytest
from cryptography import x509

from support.dates import clock_ahead
from support.gateway import ROOT, pair, run, wait_active
from support.pki import HOUR, Authority
from support.ports import endpoint
from support.tokens import decode_token
from support.waiting import wait_for


@pytest.fixture
def mint(tmp_path):
    """mint(folder, name) runs certs/mint, and returns the flags that serve the result."""
    def flags(folder, name):
        folder = tmp_path / folder
        subprocess.run([ROOT / "certs/mint", folder, name], check=True, capture_output=True)
        return "--tls-cert", folder / f"{name}.pem", "--tls-key", folder / f"{name}.key", "--tls-ca", folder / "ca.pem"

    return flags


def served_leaf(gateway):
    return ssl.get_server_certificate(endpoint(gateway.address))


def assert_mutual(acceptor, dialer):
    assert acceptor.stream_status(dialer.datacenter)["MutualTLS"]
    assert dialer.stream_status(acceptor.datacenter)["MutualTLS"]


def test_ca_roots_prints_what_tokens_carry(east):
    token, reply = decode_token(east.token("west")), east.get("/v1/connect/ca/roots")
    [root] = reply["Roots"]
    assert [root["RootCert"]] == token["CA"]
    assert root["Active"] and root["ID"] == reply["ActiveRootID"]
    assert east.cli("ca", "roots").stdout == root["RootCert"] == east.http("GET", "/v1/connect/ca/roots?pem").text
    assert root["ID"] in east.cli("ca", "roots", "--format", "table").stdout

    names = x509.load_pem_x509_certificate(root["RootCert"].encode()).extensions.get_extension_for_class(
        x509.SubjectAlternativeName).value
    assert list(names) == [x509.UniformResourceIdentifier(f"spiffe://{reply['TrustDomain']}")]


def test_gateways_with_a_pki_of_their_own_pair_over_mutual_tls(gateway, mint, tmp_path):
    east = gateway("east", "--require-mtls", *mint("one", "east.example"))
    west = gateway("west", "--require-mtls", *mint("other", "west.example"))
    token = decode_token(pair(east, west))
    assert token["ServerName"] == "east.example"
    assert token["CA"] == [(tmp_path / "one/ca.pem").read_text()]
    assert_mutual(east, west)
    assert "SIGHUP" in east.cli("ca", "rotate", status=1).stderr


def test_a_certificate_under_an_intermediate_is_pinned_by_its_root(gateway, east, authority, tmp_path):
    leaf = Authority(tmp_path, parent=authority).issue("west.example")
    west = gateway("west", "--tls-cert", leaf.cert_file, "--tls-key", leaf.key_file, "--tls-ca", authority.file)
    pair(east, west)
    east.restart()
    wait_active(east, west)
    assert_mutual(east, west)


def test_client_ca_admits_only_the_roots_that_it_names(gateway, east, west, tmp_path):
    (tmp_path / "west.pem").write_text(west.cli("ca", "roots").stdout)
    token = east.cli("peering", "generate-token", "--name", "west", "--client-ca", tmp_path / "west.pem").stdout.strip()

    thief = gateway("thief").establish("east", token)
    assert thief.status != 200
    assert "unknown root" in wait_for(lambda: east.stream_status("west")["LastRefused"])["Reason"]
    west.establish("east", token).json()
    wait_active(east, west)
    assert_mutual(east, west)


def test_require_mtls_refuses_a_dialer_without_a_certificate_and_keeps_the_token(gateway, dialer, authority):
    east = gateway("east", "--require-mtls")
    far = dialer(east, east.token("far"))
    assert far.try_exchange() == grpc.StatusCode.PERMISSION_DENIED
    far.identity = authority.issue("far.example")
    far.connect()
    assert east.stream_status("far")["MutualTLS"]


def test_sighup_rereads_the_files_and_a_bad_one_changes_nothing(gateway, west, mint, tmp_path):
    east = gateway("east", *mint("pki", "east.example"))
    pair(east, west)
    since, cert_file = west.stream_status("east")["ConnectedSince"], tmp_path / "pki/east.example.pem"

    mint("pki", "east.example")
    east.reload()
    wait_for(lambda: served_leaf(east), renewed := cert_file.read_text())

    cert_file.write_text(renewed[:200])
    east.reload()
    wait_for(lambda: any("east.example.pem" in line and "damaged" in line for line in east.complaints()))
    assert served_leaf(east) == renewed
    assert west.stream_status("east")["ConnectedSince"] == since


def test_an_operator_changes_roots_by_publishing_both_first(gateway, west, mint, tmp_path):
    east = gateway("east", *mint("live", "east.example"))
    pair(east, west)
    mint("next", "east.example")
    with open(tmp_path / "live/ca.pem", "a") as roots:
        roots.write((tmp_path / "next/ca.pem").read_text())
    east.reload()
    wait_for(lambda: len(west.peering("east")["PeerCAPems"]), 2)

    shutil.copytree(tmp_path / "next", tmp_path / "live", dirs_exist_ok=True)
    east.restart()
    wait_active(east, west)


def test_the_log_warns_before_an_operators_certificate_expires(gateway, authority):
    def serving(name, **dates):
        leaf = authority.issue("far.example", **dates)
        return gateway(name, "--tls-cert", leaf.cert_file, "--tls-key", leaf.key_file, "--tls-ca", authority.file)

    early, late = serving("early", starts=-8 * HOUR, ends=HOUR), serving("late", starts=-10 * HOUR, ends=HOUR)
    [warning] = wait_for(late.complaints)
    assert "the certificate in" in warning and "expires at" in warning
    assert early.complaints() == []


def test_the_log_warns_before_an_issuer_expires(gateway, authority):
    leaf = authority.issue("east.example", ends=1000 * HOUR)
    east = gateway("east", "--tls-cert", leaf.cert_file, "--tls-key", leaf.key_file, "--tls-ca", authority.file,
                   env=clock_ahead("+23h"))
    wait_for(lambda: "an issuer of the certificate in" in east.log())


def test_the_log_warns_in_the_last_year_of_the_root_and_rotating_ends_that(east):
    east.env |= clock_ahead("+3400d")
    east.restart()
    [warning] = wait_for(east.complaints)
    assert "root expires at" in warning and "ca rotate" in warning

    east.cli("ca", "rotate", "--wait")
    before = east.complaints()
    east.restart()
    assert east.complaints() == before


def test_unusable_files_stop_the_start_with_their_cause(authority, tmp_path):
    good, other = authority.issue("east.example"), Authority(tmp_path)

    def refusal(leaf, key=None, ca=authority.file):
        files = ["--tls-cert", leaf.cert_file, "--tls-key", key or leaf.key_file, *(["--tls-ca", ca] if ca else [])]
        done = run("serve", "--data-dir", tmp_path / "data", *files, status=None)
        assert done.returncode != 0
        return done.stderr

    assert "--tls-ca" in refusal(good, ca=None)
    assert "unknown root" in refusal(good, ca=other.file)
    assert "does not belong" in refusal(good, key=other.issue("east.example").key_file)
    assert "no PEM private key" in refusal(good, key=good.cert_file)
    assert "missing.key" in refusal(good, key=tmp_path / "missing.key")
    assert "DNS name" in refusal(authority.issue("127.0.0.1", "*.example"))
    assert "expired at" in refusal(authority.issue("east.example", ends=-60))


def test_each_failed_handshake_has_its_own_message(west, acceptor, authority, tmp_path):
    def failure(server, **token_fields):
        reply = west.establish("far", server.token(**({"ServerName": "far.example"} | token_fields)))
        assert reply.status != 200 and server.exchanges == []
        return reply.text

    def serving(**dates):
        return acceptor(identity=authority.issue("far.example", **dates))

    good = serving()
    assert "unknown root" in failure(good, CA=[Authority(tmp_path).pem])
    assert "is for far.example, not near.example" in failure(good, ServerName="near.example")
    assert "plaintext" in failure(good, ServerAddresses=[good.plain_address])
    assert "expired at" in failure(serving(ends=-60))
    assert "not valid until" in failure(serving(starts=HOUR))
