"""The tables of docs/performance.md: what is run for each row, and how its figures are shown."""

from typing import NamedTuple

from benchmarks.harness import CEILING, KUBE_SCHEDULER, PGSCHED


class Measurement(NamedTuple):
    arguments: str
    small: str
    """More arguments, with which it is over in seconds."""
    rows: dict[str, str]
    """Formats by label. `{name}` is a figure, and `{case[name]}` one of a case."""
    contenders: tuple[str, ...] = ("",)
    """Empty names none, for a benchmark that starts whatever servers it needs."""
    once: bool = False
    """It takes very long, or gives the same result every time."""


_ALONE, _BOTH, _ALL = (PGSCHED,), (PGSCHED, KUBE_SCHEDULER), (PGSCHED, KUBE_SCHEDULER, CEILING)
_FEW = "--nodes 50 --pods 100"
_RATE = {"Pods bound a second": "{pods_per_s:,.0f}", "With their events": "{pods_per_s_with_events:,.0f}"}
_MEMORY = {"Peak memory": "{peak_mib:,.0f} MiB"}
_COST = {
    "Events that arrived": "{events:,.0f}",
    "Time to the first binding": "{first_binding_s:.1f} s",
    "Processor time: to the last binding, and event": "{cpu_s:.1f} s, {cpu_with_events_s:.1f} s",
    **_MEMORY,
    "PostgreSQL's processor time and memory": "{postgres_cpu_s:.1f} s, {postgres_mib:,.0f} MiB",
    "The API server's and etcd's processor time": "{api_server_cpu_s:.1f} s, {etcd_cpu_s:.1f} s",
    "Idle time of the cores": "{idle_s:.1f} s",
}
_LATENCY = {
    "From creation to binding: p50, p99": "{p50_ms:.0f} ms, {p99_ms:.0f} ms",
    "Idle use of a core": "{idle_cpu_percent:.1f}%",
    "PostgreSQL's idle use": "{idle_postgres_cpu_percent:.1f}%",
}

_CONTROL_PLANE = [
    Measurement("backlog", _FEW, _RATE | _COST, _ALL),
    Measurement("backlog --nodes 5000 --pods 50000", _FEW, _RATE | _COST, _ALL),
    Measurement("backlog --images 50", _FEW, _RATE | _MEMORY, _BOTH),
    Measurement("backlog --claims --nodes 1000 --pods 3000", _FEW, _RATE, _BOTH),
    Measurement("constrained --nodes 1000 --pods 3000", _FEW, _RATE, _BOTH),
    Measurement("devices", _FEW, _RATE | _COST, _BOTH),
    Measurement("latency", f"{_FEW} --samples 20 --idle-s 1", _LATENCY, _BOTH),
    Measurement(
        "latency --waiting 20000",
        f"{_FEW} --samples 20 --idle-s 1 --waiting 200",
        _LATENCY | {"Use while their events drain": "{draining_cpu_percent:.0f}% for {draining_s:.0f} s"},
        _BOTH,
    ),
    Measurement(
        "failover",
        _FEW,
        {f"A new pod's wait after {name.upper()}": f"{{{name}_s:.1f}} s" for name in ("sigkill", "sigterm", "sigstop")},
        _BOTH,
    ),
    Measurement(
        "reload",
        f"{_FEW} --queues 10 --samples 1",
        {"1,000 queues under 10,000 pods: median, worst of 5": "{median_s:.2f} s, {max_s:.2f} s"},
        _ALONE,
    ),
    Measurement(
        "history",
        f"{_FEW} --rows 100000 --days 2 --samples 1",
        {
            "The slowest `why` on 10 million rows, with start-up": "{slowest_why_ms:,.0f} ms",
            "The slowest page": "{slowest_page_ms:,.0f} ms",
            "History for each pod": "{bytes_per_pod:,.0f} bytes",
        },
        _ALONE,
        once=True,
    ),
]


def _both(depth: str, form: str) -> str:
    ours, theirs = (form.replace("[", f"{contender} {depth}[") for contender in _BOTH)
    return f"{ours}; {KUBE_SCHEDULER} {theirs}"


def _at_depth(depth: str, waiting: str) -> dict[str, str]:
    return {
        f"{waiting} waiting: processor time for each job that ends": _both(depth, "{[cpu_ms_per_end]:,.0f} ms"),
        f"{waiting} waiting: PostgreSQL's": f"{{{PGSCHED} {depth}[postgres_cpu_ms_per_end]:,.0f}} ms",
        f"{waiting} waiting: a small pod's p50, p99": _both(depth, "{[p50_ms]:,.0f} ms, {[p99_ms]:,.0f} ms"),
        f"{waiting} waiting: pods that started": _both(depth, "{[started]:,.0f}"),
    }


_FULL_CLUSTER = [
    Measurement(
        "full",
        "--nodes 10 --shallow 20 --deep 200 --queues 5 --ends 5 --calm-nodes 10",
        {
            **_at_depth("shallow", "2,000"),
            **_at_depth("deep", "20,000"),
            "A job's end with 20,000 waiting": "{targets[cpu_ms_per_end]:,.0f} ms; targets "
            "{targets[target_by_kube_scheduler_ms]:,.0f} ms and {targets[target_by_shallow_ms]:,.0f} ms",
            "A small pod's p99 there": "{targets[p99_ms]:,.0f} ms; target {targets[target_p99_ms]:,.0f} ms",
        },
        once=True,
    ),
    Measurement(
        "longest_cycle",
        "--members 20",
        {
            "The longest cycle beside a preempting gang of 700": "{longest_cycle_s:.2f} s; target {target_s:.0f} s",
            "Its members bound": "{members_bound:.0f} of {target_members:.0f} in {gang_wait_s:.1f} s",
            "A small pod's longest wait meanwhile": "{longest_small_wait_s:.2f} s",
        },
    ),
    Measurement(
        "many_queues",
        "--queues 300 --nodes 20",
        {
            "From 1,000 queues to 10,000": "{tenth_s:.2f} to {whole_s:.2f} s: {ratio:.1f} times; "
            "target {target_ratio:.0f}"
        },
    ),
    Measurement(
        "cordon",
        "--nodes 10 --waiting 100",
        {"Rows of history when a node is cordoned": "{rows:,.0f}; target under {target_under_rows:,.0f}"},
        once=True,
    ),
    Measurement(
        "philly",
        "--days 1",
        {
            "12,039 jobs with declared run times": "{declared[wall_s]:.0f} s; target {declared[target_s]:.0f} s",
            "Without": "{undeclared[wall_s]:.0f} s; target {undeclared[target_s]:.0f} s",
        },
    ),
]


def _compared(before: str, after: str, formats: dict[str, tuple[str, str]]) -> dict[str, str]:
    return {
        label: f"{{{before}[{name}]:,.1f}} to {{{after}[{name}]:,.1f}} {unit}: {{ratio[{name}]:.2f}} times"
        for label, (name, unit) in formats.items()
    }


_GROWTH = {
    "Processor time, from 15,000 pods to 150,000": ("seconds", "s"),
    "Of that, PostgreSQL's": ("postgres_cpu_s", "s"),
    "Of that, the restart's": ("reload_s", "s"),
    "Memory above an empty process": ("growth_mib", "MiB"),
}
_DRIFT = {
    "Memory, from the second ten minutes to the third": ("rss_mib", "MiB"),
    "The standby's memory": ("standby_rss_mib", "MiB"),
    "Mean cycle": ("cycle_ms", "ms"),
    "Live tables, with indexes": ("live_tables_mib", "MiB"),
}
_SIZE_AND_TIME = [
    Measurement("scale", "--nodes 100 --pods 3000", _compared("tenth", "whole", _GROWTH)),
    Measurement("churn", "--nodes 20 --minutes 0.5 --rate 10", _compared("early", "late", _DRIFT), _ALONE, once=True),
]


def _engine(workload: str, label: str, figure: str) -> Measurement:
    return Measurement(f"engine --workloads {workload}", "", {label: figure.replace("[", f"{workload}[")})


_PLACED, _TOOK = "{[per_s]:,.0f} a second", "{[seconds]:.2f} s"
_ENGINE = [
    _engine("placements", "50,000 equal pods on 5,000 nodes", _PLACED + "; bare NumPy {[bare_per_s]:,.0f}"),
    _engine("singles", "The same, each an app of its own", _PLACED),
    _engine("shapes", "10,000 pods that all differ, on 5,000 nodes", _PLACED),
    _engine("gangs", "200 gangs of 50, in 100 queues, on 2,000 nodes", _TOOK),
    _engine("victims", "Victims for a gang of 64 among 20,000 pods", _TOOK),
    _engine("whole_victims", "The same, where whole gangs must go", _TOOK),
    _engine("network", "A gang of 1,024 in 64 subgroups, on 5,000 nodes in three levels, 70% full", _TOOK),
    _engine("takeover", "A new leader's first look at 10,000 pods", _TOOK),
]


def _waits(**labels: str) -> dict[str, str]:
    """The labels are by case."""
    return {
        label: f"{{{case}[mean_min]:,.0f}}, {{{case}[gangs_mean_min]:,.0f}}, {{{case}[longest_min]:,.0f}} min"
        for case, label in labels.items()
    }


_BESIDE_EASY = _waits(declared="Mean, gangs' mean and longest wait", easy="EASY backfill's")
_REAL_TRACE = [
    Measurement(
        "waits",
        "--days 1",
        _BESIDE_EASY | _waits(undeclared="With no run time declared", greedy="A greedy scheduler's"),
        once=True,
    ),
    *(
        Measurement(f"waits --start {start}", "--days 1", _BESIDE_EASY, once=True)
        for start in ("2017-09-25", "2017-10-23", "2017-11-06", "2017-12-01")
    ),
]

_SIMULATOR = [
    Measurement(
        "week",
        "--nodes 20 --hours 24",
        {"A week on 1,000 nodes": "{pods:,.0f} pods in {wall_s:.0f} s and {peak_mib:.0f} MiB"},
    ),
    Measurement(
        "estimates",
        "--nodes 10 --hours 8",
        {
            "Jobs that waited, and were given a range": "{waited:.0f}, {given_a_range:.0f}",
            "Of those, started within it": "{held_percent:.0f}%",
            "Median earliest, real and latest start": "{median_earliest_s:,.0f} s, {median_real_s:,.0f} s, "
            "{median_latest_s:,.0f} s",
        },
        once=True,
    ),
    Measurement(
        "replay",
        "--seconds 15",
        {
            "Recorded mean wait": "{recorded_mean:.1f} s",
            "Error: mean, p95": "{error_mean:.1f} s, {error_p95:.1f} s, over {error_jobs:.0f} jobs",
        },
        _ALONE,
        once=True,
    ),
]

TABLES = {
    "On a real control plane": _CONTROL_PLANE,
    "A full cluster": _FULL_CLUSTER,
    "Size and time": _SIZE_AND_TIME,
    "The engine alone": _ENGINE,
    "Waits on a real trace": _REAL_TRACE,
    "In the simulator": _SIMULATOR,
}
