"""Prometheus metrics. No label holds a pod's, an app's, a user's or a node's name, and every label is bounded."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from importlib.metadata import version
from itertools import accumulate
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response

from pgsched.explain import queues
from pgsched.explain.budgets import Standing, standings
from pgsched.model.effects import Urgency
from pgsched.model.resources import CPU, PODS, Resources
from pgsched.model.viewers import SEES_ALL
from pgsched.model.waits import Code
from pgsched.store.connection import Connection
from pgsched.store.reads import apps, cluster
from pgsched.web.gate import Reader, Unavailable
from pgsched.web.site import Site
from pgsched.web.tally import Histogram

MOST_QUEUES = 100
MOST_RESOURCES = 8
MOST_BUDGETS = 1000
_FRESH_S = 2
_PATIENCE_S = 5
_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Samples = Mapping[Any, float]
"""By a tuple of labels."""


def _gauge(name: str, about: str, value: float | Samples, labels: str = "") -> Metric:
    return _filled(GaugeMetricFamily(f"pgsched_{name}", about, labels=labels.split()), value)


def _counter(name: str, about: str, value: float | Samples, labels: str = "") -> Metric:
    return _filled(CounterMetricFamily(f"pgsched_{name}", about, labels=labels.split()), value)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, value: float | Samples) -> Metric:
    for labels, number in value.items() if isinstance(value, Mapping) else [((), value)]:
        family.add_metric(labels, number)
    return family


def _histogram(name: str, about: str, counted: Histogram) -> Metric:
    buckets = zip((*map(str, map(float, counted.bounds)), "+Inf"), accumulate(counted.counts), strict=True)
    return HistogramMetricFamily(f"pgsched_{name}", about, list(buckets), counted.total)


def _by(values: Mapping[str, float], zeros: Iterable[str] = ()) -> Samples:
    return {(label,): value for label, value in {**dict.fromkeys(zeros, 0), **values}.items()}


def _names_queues(family: Metric) -> bool:
    return any("queue" in sample.labels for sample in family.samples)


class _Fixed(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families


def _text(families: Iterable[Metric]) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Fixed(list(families)))
    return generate_latest(registry)


class Metrics:
    def __init__(self, site: Site, name_queues: bool) -> None:
        self._site = site
        self._name_queues = name_queues
        self._reader = Reader(site.database_url, lanes=1, share=0.03)
        self._process = ProcessCollector(registry=None)
        self._version = version("pgsched")
        self._reading: asyncio.Task[bytes] | None = None
        self._read_at = float("-inf")

    async def scrape(self, _: Request) -> Response:
        """Only the leader reports the cluster, so that sums over replicas count it once."""
        leads = self._site.vitals.epoch is not None
        state = await self._cluster_text() if leads else b""
        readable = [_gauge("database_readable", "Whether the cluster's figures could be read.", bool(state))] * leads
        return Response(_text([*self._process.collect(), *self._own(), *readable]) + state, media_type=_CONTENT_TYPE)

    async def _cluster_text(self) -> bytes:
        """Scrapes may need no token, so however many come, they share one reading."""
        if self._reading is None or (self._reading.done() and time.monotonic() > self._read_at + _FRESH_S):
            self._reading = asyncio.create_task(self._read())
        await asyncio.wait([self._reading], timeout=_PATIENCE_S)
        return self._reading.result() if self._reading.done() else b""

    async def _read(self) -> bytes:
        try:
            return await self._reader.read(SEES_ALL, self._figures)
        except Unavailable:
            return b""
        finally:
            self._read_at = time.monotonic()

    def _figures(self, connection: Connection, now: datetime) -> bytes:
        """A queue's name is often a namespace's."""
        families = _of_cluster(connection, now)
        return _text(each for each in families if self._name_queues or not _names_queues(each))

    def _own(self) -> Iterator[Metric]:
        vitals, tally = self._site.vitals, self._site.tally
        steps = {step.removesuffix("_s"): seconds for step, seconds in tally.steps_s.items()}
        unsent = {urgency.name.lower(): vitals.unsent().get(urgency, 0) for urgency in Urgency}
        yield _gauge("build_info", "The version of this replica.", {(self._version,): 1}, "version")
        yield _gauge("leader", "Whether this replica leads.", vitals.epoch is not None)
        yield _gauge("leader_epoch", "The number of its leadership, or 0 on a standby.", vitals.epoch or 0)
        yield _gauge("ready", "Whether it schedules or, as a standby, could.", not vitals.missing())
        yield _histogram("cycle_seconds", "How long cycles took, with their commit.", tally.cycles)
        yield _counter("cycle_step_seconds", "Time spent on each step of the cycle.", _by(steps), "step")
        yield _counter("placements", "Pods that were given room.", tally.placed)
        yield _histogram("pod_wait_seconds", "From a pod's creation to the decision to bind it.", tally.waits)
        yield _counter("evictions", "Evictions that were decided.", _by(tally.evicted), "rule")
        yield _counter("plugin_failures", "Errors that plugins raised.", _by(tally.plugin_failures), "plugin")
        yield _counter("effects", "Calls to the API server that have ended.", tally.effects, "kind outcome")
        yield _gauge("unsent_effects", "Committed calls to the API server that have not.", _by(unsent), "urgency")


def _of_budgets(budgets: list[Standing]) -> Iterator[Metric]:
    """Queues that are too deep for other series have these, or their alerts would be silent."""

    def gauge(name: str, about: str, figures: list[float | None], is_amount: bool = True) -> Metric:
        samples = {
            (each.queue, each.resource): figure / (1000 if is_amount and each.resource == CPU else 1)
            for each, figure in zip(budgets, figures, strict=True)
            if figure is not None
        }
        return _gauge(f"queue_budget_{name}", about, samples, "queue resource")

    yield gauge("seconds", "A queue's budget, in core-, byte- or unit-seconds.", [each.limit for each in budgets])
    yield gauge("used_seconds", "What it has used of that in this period.", [each.used for each in budgets])
    yield gauge("rate", "What it holds or, if more, has held on average.", [each.rate for each in budgets])
    runs_out, renews = [each.runs_out_at for each in budgets], [each.renews_at for each in budgets]
    yield gauge("runs_out_timestamp_seconds", "When, unless it lasts until it renews.", runs_out, is_amount=False)
    yield gauge("renews_timestamp_seconds", "When its next period begins.", list(renews), is_amount=False)


def _of_cluster(connection: Connection, now: datetime) -> Iterator[Metric]:
    root, reasons = queues.tree(connection), cluster.reasons(connection)
    resources = [*queues.main_resources(root, MOST_RESOURCES - 1, idle=MOST_RESOURCES), PODS]
    # A parent counts its whole subtree, so leaving out the deepest loses detail and no totals.
    every = sorted(root.walk(), key=lambda use: (use.depth, not (use.spec.guaranteed or use.spec.maximum), use.path))
    shown = every[:MOST_QUEUES]

    def units(amounts: Resources, zeros: bool = True) -> dict[str, float]:
        named = [name for name in resources if zeros or name in amounts]
        return {name: amounts.get(name, 0) / (1000 if name == CPU else 1) for name in named}

    for name, about, amounts in (
        ("allocated", "What a queue's subtree holds", [units(use.allocated) for use in shown]),
        ("pending", "What its waiting pods ask for", [units(use.pending) for use in shown]),
        ("guaranteed", "What it is guaranteed", [units(use.spec.guaranteed, False) for use in shown]),
        ("deserved", "What it may reclaim up to", [units(use.spec.deserved, False) for use in shown]),
        ("maximum", "What it may not exceed", [units(use.spec.maximum, False) for use in shown]),
    ):
        pairs = zip(shown, amounts, strict=True)
        samples = {(use.path, resource): n for use, each in pairs for resource, n in each.items()}
        yield _gauge(f"queue_{name}", f"{about}, in cores, bytes or units.", samples, "queue resource")
    yield from _of_budgets(standings(connection, now, {use.path for use in every if use.spec.budget})[:MOST_BUDGETS])
    yield _gauge("queues_omitted", "Queues that have no series, for being too many.", len(every) - len(shown))
    yield _gauge("cluster_capacity", "What the ready nodes offer.", _by(units(root.ceiling)), "resource")
    node_states = _by(cluster.node_states(connection), ("ready", "not_ready", "cordoned", "unselected"))
    yield _gauge("nodes", "Nodes.", node_states, "state")
    yield _gauge("apps", "Live apps.", _by(apps.tally(connection), ("Waiting", "Running")), "status")
    waiting = _by({each.reason: each.pods for each in reasons}, (*Code, "undecided"))
    yield _gauge("waiting_pods", "Pods that wait.", waiting, "reason")
    ages = _by({each.reason: max(0, (now - each.since).total_seconds()) for each in reasons}, ["undecided"])
    yield _gauge("oldest_wait_seconds", "The age of the oldest pod that waits.", ages, "reason")
    errors = sum(bool(source.error) for source in cluster.config(connection).sources.values())
    yield _gauge("config_errors", "Dialects whose configuration is missing or invalid.", errors)
    repairs = cluster.repair_count(connection, now - timedelta(hours=1))
    yield _gauge("recent_repairs", "Differences that self-checks repaired in the last hour.", repairs)
    yield _gauge("database_size_bytes", "The size of the database.", cluster.size_bytes(connection))
