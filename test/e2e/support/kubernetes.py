"""A real kube-apiserver on loopback, with RBAC on and the project's manifests applied.

It has no kubelet and no controllers, so the tests write the EndpointSlices, and nothing is collected as garbage.
"""

import contextlib
import http.client
import json
import os
import shutil
import ssl
import subprocess

import pytest

from support.etcd import Etcd
from support.gateway import ROOT
from support.pki import Authority
from support.ports import endpoint, free_address
from support.process import Process
from support.tokens import secret
from support.waiting import PATIENCE, wait_for

MANIFESTS = "packaging/kubernetes/peerstream.yaml"
SERVICES = "/api/v1/namespaces/{}/services"
SLICES = "/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices"
EVENTS = "/api/v1/namespaces/{}/events"
NAMESPACES = "shop", "bank", "imports"
_ADMIN_TOKEN = "the-tests-own-token"


class ApiServer(Process):
    def __init__(self, folder):
        if not shutil.which("kube-apiserver"):
            pytest.fail("kube-apiserver is not on the PATH; run the tests with `make test`, which installs "
                        "conda-forge's kubernetes-server", pytrace=False)
        super().__init__(folder / "kube")
        self.etcd = Etcd(folder / "etcd")
        self.address, self.authority = free_address(), Authority(self.folder)
        self.url = f"https://{self.address}"
        self._tls = ssl.create_default_context(cafile=self.authority.file)
        leaf, signer = self.authority.issue("127.0.0.1", "kubernetes.invalid"), self.authority.issue("signer.invalid")
        (self.folder / "tokens.csv").write_text(f"{_ADMIN_TOKEN},tests,1,system:masters\n")
        self.arguments = [
            "kube-apiserver", f"--etcd-servers={self.etcd.urls}", "--bind-address=127.0.0.1",
            f"--secure-port={endpoint(self.address)[1]}", "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none", f"--tls-cert-file={leaf.cert_file}",
            f"--tls-private-key-file={leaf.key_file}", f"--client-ca-file={self.authority.file}",
            "--token-auth-file=tokens.csv", "--authorization-mode=RBAC", "--service-cluster-ip-range=198.18.0.0/16",
            "--service-account-issuer=tests", f"--service-account-key-file={signer.cert_file}",
            f"--service-account-signing-key-file={signer.key_file}",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement"]
        self.admin_config = self.kubeconfig(self.folder / "admin.json", token=_ADMIN_TOKEN)

    def __enter__(self):
        try:
            self.etcd.start()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        for name in NAMESPACES[:-1]:
            self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        return self

    def __exit__(self, *_):
        self.kill()
        self.etcd.kill()

    def start(self):
        def is_ready():
            assert self.running, self.log()[-4000:]
            with contextlib.suppress(OSError):
                return self.request("GET", "/readyz")[0] == 200

        super().start()
        wait_for(is_ready, timeout=4 * PATIENCE)
        return self

    def connect(self, timeout=PATIENCE):
        return http.client.HTTPSConnection(self.address, context=self._tls, timeout=timeout)

    def request(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {_ADMIN_TOKEN}",
                   "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, path, body and json.dumps(body), headers)
            reply = connection.getresponse()
            return reply.status, reply.read()

    def call(self, method, path, body=None):
        status, text = self.request(method, path, body)
        assert status // 100 == 2, text
        return json.loads(text)

    def put(self, path, body):
        """Makes the object, or replaces it."""
        if self.request("POST", path, body)[0] != 201:
            self.call("PUT", f"{path}/{body['metadata']['name']}", body)

    def shell(self, line, cwd=ROOT):
        """Runs a line in which kubectl is this cluster's administrator."""
        env = os.environ | {"KUBECONFIG": str(self.admin_config), "KUBECACHEDIR": str(self.folder / "cache"),
                            "HOME": str(self.folder), "NO_PROXY": "*"}
        done = subprocess.run(line, shell=True, cwd=cwd, env=env, capture_output=True, text=True, timeout=4 * PATIENCE)
        assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr

    def token(self, account="peerstream"):
        path = f"/api/v1/namespaces/peerstream/serviceaccounts/{account}/token"
        return secret(self.call("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"])

    def kubeconfig(self, path, cluster=None, **user):
        cluster = {"server": self.url, "certificate-authority": str(self.authority.file)} | (cluster or {})
        path.write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "tests",
            "clusters": [{"name": "tests", "cluster": cluster}], "users": [{"name": "tests", "user": user}],
            "contexts": [{"name": "tests", "context": {"cluster": "tests", "user": "tests"}}]}))
        return path

    def clear(self):
        for namespace in NAMESPACES:
            for kind in (SERVICES, SLICES, EVENTS):
                self.call("DELETE", kind.format(namespace))

    # What its users and controllers would write. Addresses are from the documentation range, and nothing dials them.

    def service(self, name, /, namespace="shop", ports=("http",), spec=None, **annotations):
        self.put(SERVICES.format(namespace), {
            "metadata": {"name": name, "annotations": {
                f"peerstream/{key.replace('_', '-')}": value for key, value in annotations.items()}},
            "spec": {"ports": [{"name": port, "port": 80 + n} for n, port in enumerate(ports)]} | (spec or {})})

    def slice(self, service, name, ready, namespace="shop", ports=None, pods=None):
        """`ready` maps each address to True, False or None, and `pods` maps some of them to their pods' names."""
        self.put(SLICES.format(namespace), {
            "metadata": {"name": name, "labels": {"kubernetes.io/service-name": service}},
            "addressType": "IPv6" if any(":" in address for address in ready) else "IPv4",
            "ports": [{"name": port, "port": number} for port, number in (ports or {"http": 8080}).items()],
            "endpoints": [{"addresses": [address], "conditions": {"ready": state},
                           "targetRef": {"kind": "Pod", "name": pods[address]} if address in (pods or {}) else None}
                          for address, state in ready.items()]})

    def delete(self, kind, name, namespace="shop"):
        self.call("DELETE", f"{kind.format(namespace)}/{name}")

    # What the gateway has written.

    def objects(self, kind, namespace="imports"):
        return {each["metadata"]["name"]: each for each in self.call("GET", kind.format(namespace))["items"]}

    def slices_of(self, service):
        query = f"?labelSelector=kubernetes.io/service-name={service}"
        return self.call("GET", SLICES.format("imports") + query)["items"]

    def endpoints(self, service):
        """{"ADDRESS:PORT": whether it is ready}"""
        return {f"{each['addresses'][0]}:{port['port']}": each["conditions"]["ready"]
                for part in self.slices_of(service) for each in part["endpoints"] or [] for port in part["ports"]}

    def events(self, service, namespace="shop"):
        """The messages of a Service's Events, as one text."""
        return "\n".join(each["message"] for each in self.objects(EVENTS, namespace).values()
                         if each["involvedObject"]["name"] == service)


@pytest.fixture(scope="session")
def api_server(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("kubernetes")) as server:
        server.shell(f"kubectl apply -f {MANIFESTS}")
        yield server


@pytest.fixture
def kube(api_server, cleanup):
    """The API server that the tests of one process share. It is emptied once their gateways have stopped."""
    cleanup.callback(api_server.clear)
    return api_server


@pytest.fixture
def site(kube, gateway, tmp_path):
    """site(config=None, namespaces="shop", imports=None) starts "east", by default as the manifests' account."""
    def start(config=None, namespaces="shop", imports=None, **options):
        config = config or kube.kubeconfig(tmp_path / "kubeconfig", token=kube.token())
        return gateway("east", "--kubernetes", config, *(["--kubernetes-namespaces", namespaces] if namespaces else []),
                       *(["--kubernetes-import-namespace", imports] if imports else []), **options)

    return start


def status(gateway):
    return gateway.get("/v1/kubernetes")


def wait_synced(gateway):
    wait_for(lambda: status(gateway)["State"], "synced")


def problems(gateway):
    """The messages in its status, as one text."""
    return "\n".join(f"{each['Object']}: {each['Message']}" for each in status(gateway)["Problems"])


def pods(gateway, service, peer=""):
    """{address: whether it is passing}"""
    return {entry["Service"]["Address"]: all(check["Status"] == "passing" for check in entry["Checks"])
            for entry in gateway.entries(service, peer)}
