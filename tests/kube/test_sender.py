"""The sender with the calls on pods, against a real API server."""

import ssl
import time
from contextlib import closing, contextmanager
from http.client import HTTPSConnection

from kube.outbox import Outbox, created, soon
from pgsched.kube import sender as sender_module
from pgsched.kube.events import BURST, REFILL_S, EventLimiter
from pgsched.model.api import Done, Refused, Request
from pgsched.model.effects import Bind, DeletePod, Evict, FailPod, Notice, ReportWait, Urgency
from pgsched.model.records import Ref
from pgsched.model.waits import Cause, Code, Wait
from pgsched.sandbox import objects as k
from support import consistently, eventually
from support.accounts import account

NO_CPU = Wait(Code.NO_NODE, nodes=3, causes=(Cause("insufficient", "cpu", 3),))
SEAT_TAKEN = b'apiserver_flowcontrol_current_executing_requests{flow_schema="slow",priority_level="slow"} 1'


def events(cluster, name):
    found = cluster.list("Event", "default", fields=f"involvedObject.name={name}")
    return sorted((event["reason"], event["message"]) for event in found)


def test_a_binding_is_safe_to_repeat_and_never_reaches_a_namesake(outbox, cluster):
    pod, reused, gated = created(cluster, k.pod("p"), k.pod("reused"), k.pod("gated", schedulingGates=[{"name": "g"}]))
    outbox.succeeds(Bind(pod, "n1"))
    outbox.succeeds(Bind(pod, "n1"))
    assert outbox.send(Bind(pod, "n2")) == Refused("the pod is already bound to n1", final=True)
    cluster.delete("Pod", "reused")
    cluster.create(k.pod("reused"))
    assert outbox.send(Bind(reused, "n1")) == Refused("the pod is gone", final=True)
    assert "schedulingGates" in outbox.send(Bind(gated, "n1")).answer
    assert cluster.placements() == {"p": "n1"}
    eventually(lambda: events(cluster, "p"), equals=[("Scheduled", "Successfully assigned default/p to n1")])


def test_the_longest_names_survive_a_binding(outbox, cluster):
    (pod,) = created(cluster, k.pod("p" * 253))
    outbox.succeeds(Bind(pod, "n" * 253))
    assert cluster.placements() == {"p" * 253: "n" * 253}


def test_a_refusal_settles_an_inherited_binding_only_once_the_doubt_is_over(outbox, cluster, monkeypatch):
    monkeypatch.setattr(sender_module, "DOUBT_S", 1)
    (gated,) = created(cluster, k.pod("gated", schedulingGates=[{"name": "g"}]))
    binding, submitted_at = Bind(gated, "n"), time.monotonic()
    outbox.submit(binding, inherited=True)
    assert isinstance(outbox.outcome(binding), Refused)
    assert time.monotonic() - submitted_at >= 1


def test_a_wait_is_reported_only_on_an_unbound_pod(outbox, cluster):
    pod, bound = created(cluster, k.pod("p"), k.pod("bound"))
    stale = cluster.get("Pod", "bound")["metadata"]["resourceVersion"]
    message = "0/3 nodes are available: 3 Insufficient cpu."
    outbox.succeeds(ReportWait(pod, Wait(Code.VICTIMS_LEAVING, "n"), "1", 0))
    assert cluster.get("Pod", "p")["status"]["nominatedNodeName"] == "n"
    outbox.succeeds(ReportWait(pod, NO_CPU, cluster.get("Pod", "p")["metadata"]["resourceVersion"], 0))
    condition = cluster.condition("p")
    assert (condition["status"], condition["reason"], condition["message"]) == ("False", "Unschedulable", message)
    assert "nominatedNodeName" not in cluster.get("Pod", "p")["status"]
    eventually(lambda: events(cluster, "p"), equals=[("FailedScheduling", message)])

    outbox.succeeds(Bind(bound, "n"))
    outbox.succeeds(ReportWait(bound, NO_CPU, stale, 0))
    assert cluster.condition("bound")["status"] == "True"


def test_an_eviction_respects_budgets_namesakes_and_its_deadline(outbox, cluster):
    guarded = {"app": "guarded"}
    victim, protected = created(cluster, k.pod("victim", nodeName="n"), k.pod("safe", nodeName="n", labels=guarded))
    spec = {"selector": {"matchLabels": guarded}, "minAvailable": 1}
    cluster.create(k.manifest("policy/v1", "PodDisruptionBudget", "b", "default", spec=spec))
    status = {"observedGeneration": 1, "disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 1}
    cluster.patch("PodDisruptionBudget", "b", {"status": status}, status=True)
    eventually(lambda: cluster.phase("safe") == cluster.phase("victim") == "Running")

    assert "disruption budget" in outbox.send(Evict(protected, soon(), "")).answer
    assert "expired" in outbox.send(Evict(victim, time.time() - 1, "")).answer
    predecessor = Ref("Pod", "default", "victim", "an-earlier-uid")
    outbox.succeeds(Evict(predecessor, soon(), ""))
    outbox.succeeds(DeletePod(predecessor, soon(), ""))
    assert not any("deletionTimestamp" in pod["metadata"] for pod in cluster.list("Pod"))

    with cluster.kubelet.paused():
        outbox.succeeds(Evict(victim, soon(), "Preempted by default/urgent"))
        outbox.succeeds(Evict(victim, soon(), "Preempted by default/urgent"))
        assert cluster.condition("victim", "DisruptionTarget")["status"] == "True"
    outbox.succeeds(DeletePod(protected, soon(), ""))
    eventually(lambda: cluster.list("Pod"), equals=[])
    eventually(lambda: events(cluster, "victim"), equals=[("Preempted", "Preempted by default/urgent")])


def test_an_eviction_whose_outcome_was_lost_is_announced_though_the_pod_has_gone(outbox, cluster):
    outbox.submit(Evict(Ref("Pod", "default", "gone", "uid"), time.time() - 1, "Preempted by a/b"), inherited=True)
    eventually(lambda: events(cluster, "gone"), equals=[("Preempted", "Preempted by a/b")])


def test_a_pod_that_has_ended_is_not_evicted(outbox, cluster):
    (ended,) = created(cluster, k.pod("ended"))
    cluster.patch("Pod", "ended", {"status": {"phase": "Succeeded"}}, status=True)
    outbox.succeeds(Evict(ended, soon(), "Preempted by a/b"))
    assert cluster.phase("ended") == "Succeeded"


def test_only_an_unbound_pod_is_failed(outbox, cluster):
    for pod in created(cluster, k.pod("waiting"), k.pod("bound", nodeName="n")):
        outbox.succeeds(FailPod(pod, soon(), "no such queue", "ApplicationRejected"))
    status = cluster.get("Pod", "waiting")["status"]
    assert (status["phase"], status["reason"], status["message"]) == ("Failed", "ApplicationRejected", "no such queue")
    assert cluster.phase("bound") != "Failed"


def test_nothing_goes_while_the_guard_is_false_and_then_only_what_is_still_wanted(loop, outbox, cluster):
    kept, replaced, withdrawn = created(cluster, k.pod("kept"), k.pod("replaced"), k.pod("withdrawn"))
    outbox.open = False
    notice = Notice(Ref("Node", "", "n"), "Odd", "\u20ac" * 1000)
    outbox.submit(notice, Bind(kept, "n"), Bind(replaced, "old"), Bind(withdrawn, "n"))
    consistently(lambda: not cluster.placements(), for_s=0.3)
    assert [effect.urgency for effect in outbox.started] == [Urgency.BINDING] * 3 + [Urgency.EVENT]
    outbox.submit(Bind(replaced, "new"))
    loop.do(outbox.sender.withdraw, [Bind(withdrawn, "n").key])
    outbox.open = True
    loop.wait(outbox.sender.drain(30))
    assert cluster.placements() == {"kept": "n", "replaced": "new"}
    assert {effect for effect, _ in outbox.outcomes} == {notice, Bind(kept, "n"), Bind(replaced, "new")}
    assert not any(outbox.sender.pending().values())
    assert events(cluster, "n") == [("Odd", "\u20ac" * 340 + "...")]


def test_an_event_that_is_repeated_while_it_is_held_up_still_arrives(outbox, cluster):
    outbox.open = False
    outbox.submit(Notice(Ref("Node", "", "n"), "Odd", "twice"))
    eventually(lambda: outbox.started)
    outbox.submit(repeat := Notice(Ref("Node", "", "n"), "Odd", "twice"))
    outbox.open = True
    outbox.outcome(repeat)
    assert events(cluster, "n") == [("Odd", "twice")]


def test_bindings_outlast_a_crash_of_the_api_server(loop, cluster, control_plane, tmp_path):
    token = account(cluster, "binder", ("", ["pods", "pods/binding"], ["get", "create"]))
    outbox = Outbox(loop, loop.connect(control_plane.write_kubeconfig(tmp_path / "config", token)))
    pods = created(cluster, *k.pods("p", 40))
    outbox.submit(*(Bind(pod, "n") for pod in pods))
    control_plane.crash_apiserver()
    control_plane.start_apiserver()
    eventually(lambda: len(outbox.outcomes), equals=40)
    assert all(isinstance(outcome, Done) for _, outcome in outbox.outcomes)
    assert len(cluster.placements()) == 40


@contextmanager
def throttled(loop, cluster, control_plane, tmp_path, group, resource, path):
    """An outbox whose requests for one resource are answered 429, and the status and time of each answer."""
    token = account(cluster, "slow", ("", ["pods/binding"], ["create"]), ("events.k8s.io", ["events"], ["create"]))
    api = "flowcontrol.apiserver.k8s.io/v1"
    one_seat = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    rule = {
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"name": "slow", "namespace": "default"}}],
        "resourceRules": [{"verbs": ["*"], "apiGroups": [group], "resources": [resource], "namespaces": ["*"]}],
    }
    schema = {"priorityLevelConfiguration": {"name": "slow"}, "matchingPrecedence": 2, "rules": [rule]}
    cluster.create(
        k.manifest(api, "PriorityLevelConfiguration", "slow", spec={"type": "Limited", "limited": one_seat}),
        k.manifest(api, "FlowSchema", "slow", spec=schema),
    )
    try:
        eventually(lambda: cluster.get("FlowSchema", "slow")["status"].get("conditions"))
        client = loop.connect(control_plane.write_kubeconfig(tmp_path / "config", token))
        admin, answers, send = loop.connect(cluster.kubeconfig), [], client.send

        async def recording(*request):
            response = await send(*request)
            answers.append((response.status, time.monotonic()))
            return response

        client.send = recording
        # A request whose body never comes holds the only seat.
        tls = ssl.create_default_context(cafile=control_plane.certificate)
        with closing(HTTPSConnection("127.0.0.1", control_plane.port, context=tls)) as hog:
            hog.request("POST", path, headers={"Authorization": f"Bearer {token}", "Content-Length": "9"})
            eventually(lambda: SEAT_TAKEN in loop.wait(admin.request(Request("GET", "/metrics"))).body)
            yield Outbox(loop, client), answers
    finally:
        cluster.delete("FlowSchema", "slow")
        cluster.delete("PriorityLevelConfiguration", "slow")


def test_a_throttled_binding_waits_and_arrives(loop, cluster, control_plane, tmp_path):
    pod, later = created(cluster, k.pod("p"), k.pod("later"))
    path = f"{cluster.path('Pod', 'p')}/binding"
    with throttled(loop, cluster, control_plane, tmp_path, "", "pods/binding", path) as (outbox, answers):
        outbox.submit(binding := Bind(pod, "n"))
        eventually(lambda: answers)
        assert {status for status, _ in answers} == {429}
        outbox.submit(Bind(later, "n"))
        eventually(lambda: len(answers) > 1)
    assert isinstance(outbox.outcome(binding), Done)
    eventually(cluster.placements, equals={"p": "n", "later": "n"})
    assert answers[1][1] - answers[0][1] >= 1, "both wait for as long as the first was told"


def test_throttled_events_hold_up_no_binding_and_arrive_later(loop, cluster, control_plane, tmp_path):
    (pod,) = created(cluster, k.pod("p"))
    notices = [Notice(Ref("Node", "", "n"), f"Odd{n}", "note") for n in range(8)]
    path = "/apis/events.k8s.io/v1/namespaces/default/events"
    with throttled(loop, cluster, control_plane, tmp_path, "events.k8s.io", "events", path) as (outbox, answers):
        outbox.submit(*notices)
        eventually(lambda: len(answers) >= 2 * len(notices))
        assert {status for status, _ in answers} == {429}
        assert answers[-1][1] - answers[0][1] >= 1, "they wait for as long as they were told"
        outbox.succeeds(Bind(pod, "n"))
    eventually(lambda: len(events(cluster, "n")), equals=len(notices))


def test_events_are_deduplicated_and_limited_for_each_object():
    limiter, pod, other = EventLimiter(), Ref("Pod", "default", "p", "1"), Ref("Pod", "default", "q", "2")
    assert limiter.admits(Notice(pod, "Reason", "same"), 0)
    assert not limiter.admits(Notice(pod, "Reason", "same"), 1)
    assert sum(limiter.admits(Notice(pod, "Reason", str(n)), 2) for n in range(100)) == BURST - 1
    assert limiter.admits(Notice(other, "Reason", "same"), 2)
    assert sum(limiter.admits(Notice(pod, "Reason", f"later {n}"), 2 + REFILL_S) for n in range(100)) == 1
