"""The Debian package, its unit and the Dockerfile, each in a fresh Debian 12. These fetch packages from Debian."""

import json
import os
import re
import shutil

import pytest

from support.debian_tree import Tree, output
from support.gateway import ROOT
from support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap and chroot need root")]

WEST = "--http-addr 127.0.0.1:9500"


@pytest.fixture(scope="module")
def debian(tmp_path_factory):
    return Tree.bootstrap(tmp_path_factory.mktemp("debian") / "root")


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    build = tmp_path_factory.mktemp("build")
    plain = {name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "SANITIZE")}
    output("make", "-C", ROOT, "deb", f"BUILD={build}", env=plain)
    [found] = build.glob("peerstream_*_*.deb")
    return found


def next_version_of(package, folder):
    output("dpkg-deb", "--raw-extract", package, folder / "next")
    control = folder / "next/DEBIAN/control"
    control.write_text(re.sub(r"^Version: .*", r"\g<0>.1", control.read_text(), flags=re.MULTILINE))
    output("dpkg-deb", "--build", folder / "next", folder / "next.deb")
    return folder / "next.deb"


def test_the_package_has_its_files_and_no_lintian_error(package):
    assert {"./usr/bin/peerstream", "./lib/systemd/system/peerstream.service", "./usr/share/man/man1/peerstream.1.gz",
            "./usr/share/bash-completion/completions/peerstream", "./etc/peerstream/gateway.hcl",
            "./usr/share/peerstream/alerts.yml"} <= set(output("dpkg-deb", "--contents", package).split())
    output("lintian", "--allow-root", "--fail-on", "error", package)


def test_a_pair_under_systemd_survives_an_upgrade_and_a_removal(debian, package, tmp_path, spawn, cleanup):
    tree = debian.copy(tmp_path / "root")
    shutil.copy(package, tree.path("/root/first.deb"))
    shutil.copy(next_version_of(package, tmp_path), tree.path("/root/next.deb"))
    tree.sh("apt-get update; apt-get install -y --no-install-recommends systemd /root/first.deb")
    tree.boot(spawn, cleanup)
    assert tree.sh("systemctl is-active peerstream", status=3) == "inactive"

    tree.sh("sed -i 's/^# datacenter/datacenter/' /etc/peerstream/gateway.hcl; systemctl enable --now peerstream")
    assert tree.sh("stat -c %u /proc/$(systemctl show -P MainPID peerstream)") != "0"
    tree.sh(f"""systemd-run peerstream serve --datacenter west --data-dir /root/west --listen 127.0.0.1:9503 \\
                    --http 127.0.0.1:9500
                peerstream status --wait 30s {WEST}
                peerstream peering generate-token --name west |
                    peerstream peering establish --name east --peering-token - --wait {WEST}
                peerstream services export --name '*' --consumer-peers west""")

    def crosses(service):
        tree.sh(f"peerstream services register --name {service} --address 192.0.2.10 --port 80")
        wait_for(lambda: service in tree.sh(f"peerstream services list --peer east {WEST}"), timeout=60)

    crosses("before")
    tree.sh("sed -i '/^# service {/,$s/^# //' /etc/peerstream/gateway.hcl; systemctl reload peerstream")
    wait_for(lambda: "web" in tree.sh(f"peerstream services list --peer east {WEST}"))

    first = tree.sh("systemctl show -P MainPID peerstream")
    tree.sh("dpkg -i /root/next.deb")
    assert tree.sh("systemctl show -P MainPID peerstream") not in (first, "0")
    crosses("upgraded")

    tree.sh("dpkg --remove peerstream")
    assert not tree.path("/usr/bin/peerstream").exists()
    assert tree.sh("systemctl is-active peerstream", status=None) == "inactive"
    tree.sh("dpkg --purge peerstream; dpkg -i /root/next.deb; systemctl start peerstream")
    crosses("reinstalled")
    assert "before" in tree.sh("peerstream services list")


def build_image(debian, folder):
    """Does the Dockerfile's steps with chroot. Returns the last stage's tree and its other instructions."""
    stages = {}
    text = (ROOT / "packaging/Dockerfile").read_text().replace("\\\n", "")
    for verb, rest in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
        words = rest.split()
        if verb == "FROM":
            assert words[0] == "debian:12-slim"
            tree = stages[words[-1]] = debian.copy(folder / f"stage-{len(stages)}")
            settings = {"WORKDIR": "/"}
        elif verb == "RUN":
            tree.sh(f"cd {settings['WORKDIR']}; {rest}")
        elif verb == "COPY":
            source = stages[words[0].removeprefix("--from=")].path(words[1]) if len(words) == 3 else ROOT / words[0]
            output("cp", "-R", source, tree.path(os.path.join(settings["WORKDIR"], words[-1])))
        else:
            settings[verb] = rest
            tree.path(settings["WORKDIR"]).mkdir(exist_ok=True)
    return tree, settings


def test_the_dockerfiles_steps_give_a_gateway_that_runs(debian, tmp_path, spawn):
    tree, image = build_image(debian, tmp_path)
    inside = ["chroot", f"--userspec={image['USER']}:{image['USER']}", tree.root, "env", "-i",
              "PATH=/usr/local/bin", *image["ENV"].split(), "PEERSTREAM_ADVERTISE=127.0.0.1:8503"]
    container = spawn("unshare", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh", *inside,
                      *json.loads(image["ENTRYPOINT"]), *json.loads(image["CMD"]))
    health_check = json.loads(image["HEALTHCHECK"].removeprefix("CMD"))

    wait_for(lambda: "ready" in container.log().split())
    assert output("nsenter", "--net", "--target", container.child.pid, *inside, *health_check).startswith("ready")
    assert container.terminate() == 0
    assert tree.path(image["VOLUME"] + "/records.db").exists()
