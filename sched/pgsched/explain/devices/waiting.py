"""What each request of a waiting pod's claims finds, on the nodes that the pod may use."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from pgsched.engine.allocators.devices.causes import CONSTRAINT
from pgsched.engine.allocators.devices.holdings import Holdings
from pgsched.engine.allocators.devices.matcher import Matcher
from pgsched.engine.allocators.devices.needs import asks, unsettled
from pgsched.engine.allocators.devices.pools import INCOMPLETE, INVALID, DeviceId
from pgsched.engine.allocators.devices.report import AlternativeReport, Report, Spent
from pgsched.engine.placement.filters.node_traits import admits
from pgsched.explain.devices import state, words
from pgsched.explain.explanation import Explanation, Section
from pgsched.explain.words import count, listed, listed_if_seen, of_others, taint
from pgsched.model.cluster import Model
from pgsched.model.devices import DeviceSlice
from pgsched.model.pods import Pod
from pgsched.store.connection import Connection
from pgsched.store.reads.devices import waiting_pod
from pgsched.store.reads.viewing import viewer_of

_SHOWN, _MOST_REQUESTS, _LONGEST_SELECTOR = 3, 8, 300


def reports(model: Model, pod: Pod) -> tuple[list[str], list[Report]]:
    """The names of its claims that have no devices yet, and the answer of each node that lets the pod in."""
    needs, nodes = pod.constraints.device_needs, model.nodes
    if needs is None:
        return [], []
    claims = unsettled(model, needs)
    return [need.name for need in claims], [
        model.index(Matcher).report(ask.specs, row)
        for ask in asks(model, tuple(need.spec for need in claims), needs.extended)
        for row in ask.nodes.nonzero()[0].tolist()
        if (node := nodes.facts[row]) and node.ready and node.selected and admits(node, pod.constraints)
    ]


def sections(connection: Connection, told: Explanation) -> list[Section]:
    if not (pod := waiting_pod(connection, told.namespace, told.app, told.uid if told.kind == "pod" else "")):
        return []
    model = state.load(connection)
    return [Section("Devices", list(_Teller(connection, model).tell(*reports(model, pod))))]


class _Teller:
    def __init__(self, connection: Connection, model: Model) -> None:
        self._connection, self._model = connection, model
        self._holders = model.index(Holdings).holders()

    def tell(self, claims: list[str], found: list[Report]) -> Iterator[str]:
        by_request = defaultdict[tuple[int, str, str], list[AlternativeReport]](list)
        for each in (each for report in found for each in report.alternatives):
            by_request[each.claim, each.request, each.alternative.name].append(each)
        if not any(each.on_node for its in by_request.values() for each in its) and not claims:
            return
        refusals = [report.refusal for report in found if report.refusal]
        failures = Counter((each.claim, each.request) for each in refusals)
        for key in sorted(by_request, key=lambda key: -failures[key[:2]])[:_MOST_REQUESTS]:
            claim, _, name = key
            whose = f"Request {name} of claim {claims[claim]}" if claim < len(claims) else f"Its {name}"
            yield " ".join(filter(None, self._request(whose, by_request[key])))
        for attribute, nodes in Counter(each.attribute for each in refusals if each.cause == CONSTRAINT).items():
            yield f"On {count(nodes, 'node')}, no choice of devices meets the constraint on {attribute}."
        if able := len(found) - len(refusals):
            yield f"{count(able, 'node')} could give one such pod its devices now."

    def _request(self, whose: str, found: list[AlternativeReport]) -> Iterator[str]:
        """A device that several nodes reach counts once."""
        ask = found[0].alternative
        wanted = count(ask.count, "device") if ask.count else "all of a node's devices"
        yield f"{whose} asks for {wanted} of class {ask.device_class}."
        if not any(each.matching for each in found):
            yield _no_match(found)
            return
        free, taken = ({device for each in found for device in getattr(each, field)} for field in ("free", "taken"))
        unusable, tainted = (dict(p for each in found for p in getattr(each, f)) for f in ("unusable", "tainted"))
        spent = {short.device: short for each in found for short in each.spent}
        total, nodes = sum(map(len, (free, taken, unusable, tainted, spent))), sum(each.matching > 0 for each in found)
        yield f"{count(total, 'device')} {'matches' if total == 1 else 'match'}, on {count(nodes, 'node')}."
        if (most := max(each.matching for each in found)) < (ask.count or 0):
            yield f"No node has more than {most}."
        if unusable:
            yield f"{len(unusable):,} cannot be used: {listed(sorted(set(map(_flaw, unusable.values()))))}."
        if tainted:
            taints = sorted(set(map(taint, tainted.values())))
            yield f"{_are(len(tainted))} tainted {listed(taints[:_SHOWN], len(taints))}."
        if taken:
            yield f"{_are(len(taken))} held by {self._names(taken)}."
        if spent:
            yield from self._spent(list(spent.values()))
        if free:
            most = max(len(each.free) for each in found)
            yield f"{_are(len(free))} free{f', and at most {most} on one node' * (most < len(free))}."

    def _spent(self, spent: list[Spent]) -> Iterator[str]:
        short = min(spent, key=lambda each: ((each.needed - each.left) / each.needed, each.device))
        _, pool, name = short.device
        needed, left, total = (words.quantity(short.name, max(n, 0)) for n in (short.needed, short.left, short.total))
        what = f"the counter {short.name} of {short.counter_set}" if short.counter_set else f"its {short.name}"
        yield f"For {len(spent):,}, too little is left:"
        yield f"{pool}/{name} needs {needed} of {what}, which has {left} of {total} free."
        if rivals := self._drawing_on(short) if short.counter_set else [short.device]:
            yield f"The rest is held by {self._names(rivals)}."

    def _drawing_on(self, short: Spent) -> list[DeviceId]:
        return [
            device_id
            for each in self._model.all(DeviceSlice).values()
            if (each.driver, each.pool) == short.device[:2]
            for device in each.devices
            if (device_id := (each.driver, each.pool, device.name)) in self._holders
            and short.name in dict(dict(device.counters).get(short.counter_set, ()))
        ]

    def _names(self, devices: Iterable[DeviceId]) -> str:
        """Those that hold the most come first."""
        holders = [holder for device in sorted(set(devices)) for holder in self._holders.get(device, ())]
        viewer = viewer_of(self._connection)
        held = Counter(holder.claim for holder in holders if viewer.sees_key(holder.claim))
        unseen = {holder.claim for holder in holders} - held.keys()
        shown = dict(held.most_common(_SHOWN))
        pods = state.consumers(self._connection, self._model, (each for each in holders if each.claim in shown))

        def name(claim: str) -> str:
            if not pods[claim]:
                return f"the claim {claim} without a pod"
            first, sharers = pods[claim][0], len(pods[claim]) - 1
            if not first.namespace:
                return of_others(1 + sharers)
            whose = " of another scheduler" * first.foreign
            return f"{first.namespace}/{first.pod}{whose}" + f" with {count(sharers, 'other pod')}" * bool(sharers)

        names = [name(claim) + f" ({number})" * (number > 1) for claim, number in shown.items()]
        return listed_if_seen([*names, *list(held)[len(names) :], *[""] * len(unseen)], _SHOWN, "claim")


def _no_match(found: list[AlternativeReport]) -> str:
    if not (nodes := sum(each.of_class > 0 for each in found)):
        return "No node that the pod may use has any."
    if any(each.too_small for each in found):
        asked = listed(f"{words.quantity(name, amount)} {name}" for name, amount in found[0].alternative.capacity)
        return f"No device that matches could ever give {asked or 'a share'}."
    selectors = dict.fromkeys(selector for each in found for selector, _ in each.excluded)
    quoted = listed(f"`{' '.join(each.split())[:_LONGEST_SELECTOR]}`" for each in selectors)
    return f"None of those on {count(nodes, 'node')} matches the selector{'s' * (len(selectors) > 1)} {quoted}."


def _flaw(flaw: str) -> str:
    return f"the pool is {flaw}" if flaw in (INCOMPLETE, INVALID) else f"pgsched cannot evaluate {flaw}"


def _are(number: int) -> str:
    return f"{number:,} {'is' if number == 1 else 'are'}"
