"""The flags, and kubeconfigs as people have them."""

import base64

import pytest

from support.gateway import run
from support.kubernetes import status, wait_synced
from support.pki import Authority
from support.ports import free_address
from support.waiting import wait_for

NOWHERE = "https://127.0.0.1:1"
CONFIG = """\
# As kubectl writes it.
apiVersion: v1
clusters:
- cluster:
    server: https://127.0.0.1:1
  name: other
- cluster:
    {cluster}
  name: ours
contexts:
- context: {{cluster: other, user: other}}
  name: other
- context:
    cluster: ours
    user: ours
  name: ours
current-context: "ours"
users:
- name: other
  user:
    exec: {{command: never-asked-for}}
- name: ours
  user:
    {user}
"""


def config(cluster=(f"server: {NOWHERE}",), user=("token: any",)):
    return CONFIG.format(cluster="\n    ".join(cluster), user="\n    ".join(user))


def refusal(tmp_path, *flags):
    return run("serve", "--data-dir", tmp_path / "data", "--listen", free_address(), "--http", free_address(), *flags,
               env={"KUBERNETES_SERVICE_HOST": "", "KUBERNETES_SERVICE_PORT": ""}, status=1).stderr


@pytest.mark.parametrize("flags, cause", [
    ("--kubernetes in-cluster", "needs --kubernetes-namespaces"),
    ("--kubernetes-namespaces shop", "add --kubernetes"),
    ("--kubernetes in-cluster --kubernetes-namespaces shop", "this is no pod"),
    ("--kubernetes in-cluster --kubernetes-namespaces shop,a/b", '"a/b" cannot be the name of a namespace'),
    ("--kubernetes in-cluster --kubernetes-import-namespace *", "cannot be the name of a namespace"),
    ("--kubernetes absent.yaml --kubernetes-namespaces shop", "absent.yaml"),
])
def test_wrong_flags_are_explained(tmp_path, flags, cause):
    assert cause in refusal(tmp_path, *flags.split())


FAULTY = {
    "exec": (config(user=["token: any", "exec: {command: touch, args: [ran]}"]), 'will not run the command "touch"'),
    "provider": (config(user=["auth-provider: {name: gcp}"]), '"auth-provider", which is not supported'),
    "impersonation": (config(user=["token: any", "as: somebody"]), '"as", which is not supported'),
    "proxy": (config([f"server: {NOWHERE}", "proxy-url: http://127.0.0.1:2"]), "proxy-url is not supported"),
    "scheme": (config(["server: ftp://127.0.0.1:1"]), "must begin with http:// or https://"),
    "no-server": (config(["server: null"]), "has no server"),
    "roots": (config([f"server: {NOWHERE}", "certificate-authority-data: bm9uZQ=="]), "the certificate authority"),
    "base64": (config([f"server: {NOWHERE}", "certificate-authority-data: '!'"]), "is not base64"),
    "no-key": (config(user=["client-certificate-data: bm9uZQ=="]), "needs both"),
    "token-file": (config(user=["tokenFile: absent-token"]), "absent-token"),
    "context": (config().replace('"ours"', "lost"), 'no context named "lost"'),
    "empty": ("", "it is empty"),
    "comment": ("# nothing\n", "no current-context"),
    "circle": ("&a [*a]", "no current-context"),
    "syntax": ("a: b\n c: d\n", "invalid YAML at line 2"),
    "deep": ("[" * 1_000_000, "nested over the limit"),
}


@pytest.mark.parametrize("name", FAULTY)
def test_a_faulty_kubeconfig_is_explained(tmp_path, name):
    text, cause = FAULTY[name]
    (tmp_path / "config").write_text(text)
    assert cause in refusal(tmp_path, "--kubernetes", tmp_path / "config", "--kubernetes-namespaces", "*")


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize("form", ["data", "files", "windows", "named", "unverified"])
def test_each_form_of_credentials_works(kube, site, tmp_path, form):
    # The tests' certificates all have this common name.
    kube.put("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", {
        "metadata": {"name": "by-certificate"}, "roleRef": {"kind": "ClusterRole", "name": "peerstream"},
        "subjects": [{"kind": "User", "name": "Test leaf"}]})
    own, server = kube.authority.issue("gateway.invalid"), f"server: {kube.url}/"
    roots, token = f"certificate-authority-data: {encoded(kube.authority.pem)}", f"token: {kube.token()}"
    for name, text in (("ca", kube.authority.pem), ("cert", own.chain), ("key", own.key)):
        (tmp_path / name).write_text(text)
    (tmp_path / "config").write_text({
        "data": config([server, roots], [f"client-certificate-data: {encoded(own.chain)}",
                                         f"client-key-data: {encoded(own.key)}"]),
        "files": config([server, "certificate-authority: ca"], ["client-certificate: ./cert", "client-key: key"]),
        "windows": "\ufeff" + config([server, roots], [token, "exec: null"]).replace("\n", "\r\n"),
        "named": config([server.replace("127.0.0.1", "localhost"), roots, "tls-server-name: kubernetes.invalid"],
                        [token]),
        "unverified": config([server, "insecure-skip-tls-verify: true"], [token]),
    }[form])
    wait_synced(site(tmp_path / "config"))


def test_a_server_of_another_authority_gets_no_token(kube, site, tmp_path):
    east = site(kube.kubeconfig(tmp_path / "config", {"certificate-authority": str(Authority(tmp_path).file)},
                                token=kube.token()))
    wait_for(lambda: "unknown root; check the server and its certificate-authority" in status(east)["Error"])
