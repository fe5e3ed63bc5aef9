"""One namespace's admission webhook is slow or says no, and only what it applies to suffers."""

import time

import pytest

from kube.outbox import created, soon
from pgsched.kube import sender as sender_module
from pgsched.model.api import Done, Refused
from pgsched.model.effects import Bind, DeletePod, Evict, Notice, ReportWait, Urgency
from pgsched.model.waits import Code, Wait
from pgsched.sandbox import objects as k
from support import eventually

EFFECTS = {
    "pods/binding": lambda pod: Bind(pod, "n"),
    "pods/eviction": lambda pod: Evict(pod, soon(), ""),
    "pods": lambda pod: DeletePod(pod, soon(), ""),
    "pods/status": lambda pod: ReportWait(pod, Wait(Code.NO_NODE), "", 0),
    "events": lambda pod: Notice(pod, "Odd", "note"),
}


def one_of_each(cluster, prefix, namespace):
    pods = created(cluster, *k.pods(prefix, len(EFFECTS), namespace=namespace))
    return [effect(pod) for effect, pod in zip(EFFECTS.values(), pods, strict=True)]


def settled(outbox, effects):
    return [outcome for effect, outcome in outbox.outcomes if effect in effects]


def test_calls_that_hang_hold_up_no_other_namespace(loop, outbox, cluster, webhook, monkeypatch):
    monkeypatch.setattr(sender_module, "_TIMEOUT_S", 60)
    pods = created(cluster, *k.pods("p", 80, namespace="tenant"))
    others = one_of_each(cluster, "other", "default")
    webhook.intercept("tenant", "pods/binding", "pods/eviction", "pods/status", "events")
    stuck = [EFFECTS[resource](pod) for resource in ("pods/binding", "pods/status", "events") for pod in pods[:40]]
    stuck += map(EFFECTS["pods/eviction"], pods[40:])
    outbox.submit(*stuck)
    eventually(lambda: len(webhook.calls) >= 32 + 32 + 24 + 24, "every window is full")
    for effect in others:
        outbox.succeeds(effect)
    eventually(lambda: loop.do(outbox.sender.backlogs), "cycles do not wait for these bindings", equals={})
    assert not settled(outbox, stuck)
    webhook.release()
    eventually(lambda: [type(outcome) for outcome in settled(outbox, stuck)], equals=[Done] * len(stuck))


@pytest.mark.parametrize("code", [429, 500])
def test_effects_that_are_turned_away_hold_up_not_even_their_own_namespace(outbox, cluster, webhook, code):
    refused = [effect for n in range(4) for effect in one_of_each(cluster, f"refused{n}", "tenant")]
    others = one_of_each(cluster, "other", "tenant") + one_of_each(cluster, "other", "default")
    webhook.intercept("tenant", "pods/*", "events", code=code, names="refused")
    outbox.submit(*refused)
    eventually(lambda: len(webhook.calls) >= 2 * len(refused), "they are tried again")
    for effect in others:
        outbox.succeeds(effect)
    urgent = [effect for effect in refused if effect.urgency <= Urgency.ACTION]
    assert not settled(outbox, urgent)
    webhook.release()
    eventually(lambda: [type(outcome) for outcome in settled(outbox, urgent)], equals=[Done] * len(urgent))


def test_retries_that_keep_failing_are_spaced_out(outbox, cluster, webhook, monkeypatch):
    monkeypatch.setattr(sender_module, "_LONGEST_RETRY_S", 0.001)
    pods = created(cluster, *k.pods("p", 20, namespace="tenant"))
    webhook.intercept("tenant", "pods/binding", code=429)
    began = time.monotonic()
    outbox.submit(*(Bind(pod, "n") for pod in pods))
    eventually(lambda: len(webhook.calls) >= 140)
    assert time.monotonic() - began >= 100 * sender_module._GAP_AFTER_FAILED_RETRY_S


def test_a_webhook_that_outlasts_the_first_timeout_is_waited_for(outbox, cluster, webhook, monkeypatch):
    monkeypatch.setattr(sender_module, "_TIMEOUT_S", 1.1)
    (pod,) = created(cluster, k.pod("p", namespace="tenant"))
    webhook.intercept("tenant", "pods/binding")
    outbox.submit(binding := Bind(pod, "n"))
    eventually(lambda: len(outbox.started) == 2)
    time.sleep(1.5)
    webhook.release()
    assert isinstance(outbox.outcome(binding), Done)
    assert outbox.started.count(binding) == 2


def test_a_webhooks_401_is_a_refusal_and_says_nothing_of_our_credentials(outbox, cluster, webhook):
    (pod,) = created(cluster, k.pod("p", namespace="tenant"))
    webhook.intercept("tenant", "pods/binding", code=401)
    outcome = outbox.send(Bind(pod, "n"))
    assert isinstance(outcome, Refused) and "not now" in outcome.answer
