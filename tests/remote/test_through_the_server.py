"""Commands through a real scheduler over TLS, with service accounts' tokens and the chart's roles."""

import json
import re
import subprocess
from functools import partial
from itertools import zip_longest
from pathlib import Path
from urllib.parse import urlsplit

import urllib3
import yaml

from pgsched.api import wire
from pgsched.sandbox import objects as k
from pgsched.sandbox import programs
from pgsched.sandbox.certificates import self_signed
from pgsched.web.calls import CALLS
from remote.forwarding_kubelet import forwarding_kubelet
from support import eventually
from support.accounts import account
from support.commands import kubectl_pgsched, pgsched

CHART = Path(__file__).parents[2] / "deploy/helm/pgsched"
RBAC = "rbac.authorization.k8s.io"
REPLICA = "pgsched-7d9c5b6f48-x2x4z"
ALIKE = [
    ["why", "lab/big", "-o", "json"],
    ["why", "lab/bgi"],
    ["why", "big", "-A"],
    ["apps", "-A", "-o", "csv"],
    ["apps", "-A", "--limit", "1", "-o", "yaml"],
    ["apps", "-n", "lap"],
    ["queues", "-o", "wide"],
    ["queues", "nope"],
    ["nodes", "-o", "wide"],
    ["history", "-n", "lab", "--kind", "arrived"],
    ["history", "--since", "2026-07-02", "--until", "2026-07-01 10:00"],
    ["history", "--kind", "x" * 2000],
    ["usage", "--since", "2026-01-01", "--until", "2026-01-02", "--by", "user"],
    ["usage", "--by", "colour"],
    ["status"],
    ["dump"],
    ["kill", "lab/nothing"],
    ["drain"],
]


def subject(name):
    return {"kind": "ServiceAccount", "name": name, "namespace": "default"}


def tenant(cluster, name, *verbs):
    """With these rights on the pods of `lab`. No controller fills in the built-in roles here."""
    role = {"apiGroup": RBAC, "kind": "Role", "name": name}
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": verbs}]
    cluster.create(
        k.manifest(f"{RBAC}/v1", "Role", name, "lab", rules=rules),
        k.manifest(f"{RBAC}/v1", "RoleBinding", name, "lab", roleRef=role, subjects=[subject(name)]),
    )
    return account(cluster, name)


def install_roles(cluster, **commands):
    helm = programs.fetch("kubernetes-helm") / "helm"
    command = [helm, "template", "pgsched", CHART, "-n", "pgsched", "--show-only=templates/commands.yaml", "--values=-"]
    rendered = subprocess.check_output(command, input=json.dumps({"image": "x", "commands": commands}), text=True)
    cluster.create(*filter(None, yaml.safe_load_all(rendered)))


def test_commands_through_the_server(cluster, control_plane, scheduler, database_url, sql, tmp_path):
    cluster.create(k.namespace("lab"), k.namespace("other"), k.node("n", 4))
    install_roles(cluster, portForward=[subject("editor"), subject("boss")], administrators=[subject("boss")])
    tokens = {
        "viewer": tenant(cluster, "viewer", "list"),
        "editor": tenant(cluster, "editor", "list", "delete"),
        "auditor": account(cluster, "auditor", ("", ["pods"], ["list"])),
        "boss": account(cluster, "boss"),
    }
    configs = {name: control_plane.write_kubeconfig(tmp_path / name, token) for name, token in tokens.items()}
    cluster.create(*k.pods("small", 2, namespace="lab"), k.pod("big", 8, namespace="lab"))
    cluster.create(k.pod("theirs", namespace="other"))
    certificate, key = self_signed(tmp_path, "web")
    secure, plain = scheduler("--auth=token", f"--tls-cert={certificate}", f"--tls-key={key}"), scheduler().wait_ready()
    url = secure.url.replace("http", "https")
    eventually(lambda: sql("SELECT count(*) FROM audit.cluster_at(now())"), timeout_s=60, equals=[(3,)])
    eventually(lambda: sql("SELECT pod FROM audit.waits WHERE pod = 'big'"))
    eventually(lambda: re.search(r"Standbys: +1.*effects: 0", pgsched("status", "--server", plain.url).out, re.S))

    def ask(who, *words, **env):
        return pgsched(*words, PGSCHED_SERVER=url, PGSCHED_SERVER_CA=certificate, KUBECONFIG=configs[who], **env)

    def ageless(done):
        passing = r"\b(\d+m)?\d+m?s\b|\"at\": [\d.]+, \"revision\": \d+"
        return [done.status, done.err, *re.sub(passing, "", done.out).splitlines()]

    def differences(words):
        local = pgsched(*words, PGSCHED_DATABASE_URL=database_url, TZ="Asia/Kolkata")
        pairs = zip_longest(ageless(local), ageless(ask("boss", *words, TZ="Asia/Kolkata")))
        return [(ours, theirs) for ours, theirs in pairs if ours != theirs]

    for words in ALIKE:  # The scheduler may write between the two.
        eventually(partial(differences, words), f"{words} prints the same", equals=[])
    typing = {"COMP_WORDS": "pgsched why lab/b", "COMP_CWORD": 2, "_PGSCHED_COMPLETE": "complete_bash"}
    assert ask("boss", **typing).out.split() == ["lab/big"]

    refusals = [
        ("viewer", ["kill", "lab/pod:big"], "delete pods in namespace lab"),
        ("auditor", ["kill", "lab/pod:big"], "delete pods in namespace lab"),
        ("editor", ["kill", "other/pod:theirs"], "delete pods in namespace other"),
        ("editor", ["kill", "other/pod:absent"], "delete pods in namespace other"),
        ("editor", ["drain", "n", "--at", "2h"], "Only an administrator"),
        ("auditor", ["drain", "n", "--cancel"], "Only an administrator"),
        ("editor", ["top", "lab/big"], "Only an administrator"),
        ("editor", ["move", "lab/big", "other"], "Only an administrator"),
        ("viewer", ["hold", "lab/big"], "delete pods in namespace lab"),
        ("editor", ["dump"], "list all pods"),
        ("boss", ["why", "lab/big", "--steps", 20_001], "--steps is at most 20,000"),
        ("boss", ["history", "--limit", 10_001], "--limit is at most 10,000"),
    ]
    for who, words, remedy in refusals:
        done = ask(who, *words)
        assert (done.status, remedy in done.err) == (1, True), done
    assert "does not know who is asking" in pgsched("kill", "lab/pod:big", "--server", plain.url).err
    check_raw_requests(url, certificate, tokens["boss"])
    assert sql("SELECT * FROM audit.commands") == []

    assert ask("editor", "kill", "lab/pod:small-0").status == ask("boss", "kill", "other/pod:theirs").status == 0
    ports = {(REPLICA, 9080): urlsplit(url).port}
    with forwarding_kubelet(tmp_path, ports) as kubelet_port:
        check_port_forward(cluster, configs, kubelet_port, ports, urlsplit(plain.url).port)
    eventually(cluster.placements, equals={REPLICA: "host", "postgres-0": "host"})
    asked = [(row.namespace, row.requested_by) for row in sql("SELECT * FROM audit.commands ORDER BY at")]
    names = [("lab", "editor"), ("other", "boss"), ("lab", "editor")]
    assert asked == [(namespace, f"system:serviceaccount:default:{name}") for namespace, name in names]
    check_tenant(ask)
    check_owners(cluster, ask, sql)
    assert "Draining n" in ask("boss", "drain", "n", "--at", "2h").out
    # This refusal is the leader's.
    refused = ask("boss", "drain", "host", "--cancel")
    assert refused.status == 1 and refused == pgsched("drain", "host", "--cancel", PGSCHED_DATABASE_URL=database_url)
    assert not any(token in secure.log for token in tokens.values()) and "Traceback" not in secure.log


def check_tenant(ask):
    for words in (["hold", "lab/big", "--reason", "not yet"], ["release", "lab/big"]):
        assert (done := ask("editor", *words)).status == 0, done
    assert "Pod lab/big" in ask("viewer", "why", "lab/big").out
    # A refusal suggests names, and must not suggest another tenant's.
    assert "other/theirs" in ask("boss", "hold", "lab/theirs").err
    assert "other/" not in ask("editor", "hold", "lab/theirs").err
    assert ask("boss", "hold", "lab/big").status == 0
    assert ask("editor", "release", "lab/big").status == 1


def check_owners(cluster, ask, sql):
    """The right to delete pods is not the right to delete a Job, or to scale a Deployment."""
    cluster.create(k.job(k.pod("j", namespace="lab")), k.deployment(k.pod("d", namespace="lab")))
    eventually(lambda: sql("SELECT count(*) FROM sched.objects WHERE kind = 'Owner'"), equals=[(2,)])
    assert "editor may not delete Jobs in namespace lab" in ask("editor", "kill", "lab/j").out
    assert "editor may not scale Deployments in namespace lab" in ask("editor", "kill", "lab/d").out
    rules = [
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "delete"]},
        {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["delete"]},
        {"apiGroups": ["apps"], "resources": ["deployments/scale"], "verbs": ["patch"]},
    ]
    cluster.patch("Role", "editor", {"rules": rules}, namespace="lab")
    eventually(lambda: "Job j is deleted" in ask("editor", "kill", "lab/j").out)
    assert "Deployment d is scaled to zero" in ask("editor", "kill", "lab/d").out


def check_raw_requests(url, certificate, token):
    http = urllib3.PoolManager(ca_certs=certificate, retries=False)
    bearer, kill = {"Authorization": f"Bearer {token}"}, {"namespace": "lab", "name": "pod:big"}

    def status(name, arguments, headers=bearer):
        return http.request("POST", f"{url}{wire.PATH}{name}", json={"arguments": arguments}, headers=headers).status

    cookie = http.request("POST", f"{url}/login", body=f"token={token}").headers["set-cookie"].partition(";")[0]
    for signed_in in ({"Cookie": cookie}, {"Authorization": f"Bearer {cookie.partition('=')[2]}"}):
        assert (status("Status", {}, signed_in), status("Kill", kill, signed_in)) == (200, 403)
    assert {status(name, {}, {}) for name in CALLS} == {401}
    assert status("Kill", kill, bearer | {"Content-Type": "text/plain"}) == 415
    assert (status("Call", {}), status("Apps", {"search": "x" * 70_000}), status("Apps", [])) == (404, 413, 400)
    for arguments in ({"limit": 0}, {"limit": "1"}, {"search": "\0"}, {"user": "x" * 1025}, {"unknown": 1}):
        assert status("Apps", arguments) == wire.REFUSED, arguments


def check_port_forward(cluster, configs, kubelet_port, ports, plain_port):
    """The API server is real, and so are its checks. The slice is what a controller would write."""
    cluster.create(k.node("host", unschedulable=True))
    status = {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
    }
    cluster.patch("Node", "host", {"status": status}, status=True)
    for name in (REPLICA, "postgres-0"):
        cluster.create(k.pod(name, namespace="pgsched", nodeName="host", schedulerName="default-scheduler"))

    def serve(service, pod, port, protocol):
        # Nothing connects to a slice's address.
        endpoints = [{"addresses": ["192.0.2.1"], "targetRef": {"kind": "Pod", "name": pod}}]
        listed = [{"name": "dashboard", "port": port, "appProtocol": protocol}]
        fields = {"addressType": "IPv4", "endpoints": endpoints, "ports": listed}
        made = k.manifest("discovery.k8s.io/v1", "EndpointSlice", service, "pgsched", **fields)
        made["metadata"]["labels"] = {"kubernetes.io/service-name": service}
        cluster.create(made)

    def ask(who, *words):
        return kubectl_pgsched("--kubeconfig", configs[who], *words)

    serve("pgsched", REPLICA, 9080, "https")
    serve("plain", REPLICA, 9081, "http")
    serve("database", "postgres-0", 5432, "http")
    assert ask("editor", "-n", "lab", "kill", "pod:small-1").status == 0
    assert "big" in {pod["name"] for pod in json.loads(ask("boss", "dump").out)["records"]["Pod"]}
    assert "connection refused in the pod" in ask("boss", "status", "--service=pgsched/plain").err
    ports[REPLICA, 9081] = plain_port
    assert "Leader:" in ask("boss", "status", "--service=pgsched/plain").out
    assert "takes the right to exec" in ask("editor", "status", "--service=pgsched/database").err
    assert "no pod serves" in ask("editor", "status", "--service=pgsched/absent").err
    assert "commands.portForward" in ask("viewer", "status", "--service=pgsched/pgsched").err
    assert "names no pgsched" in ask("viewer", "status").err
