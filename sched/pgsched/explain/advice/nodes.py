"""Changes to the nodes: adding some, and opening those that are closed."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from pgsched.engine.framework.allocator import Allocator
from pgsched.engine.placement.filters.node_traits import admits
from pgsched.explain.advice import devices
from pgsched.explain.advice.changes import Change
from pgsched.explain.advice.trial import Draft, Trials
from pgsched.explain.words import amounts, count, listed
from pgsched.model.constraints import HOSTNAME, NODE_NAME
from pgsched.model.drains import Drain
from pgsched.model.network import Network
from pgsched.model.nodes import Node
from pgsched.model.pods import DaemonSet, Pod
from pgsched.model.resources import PODS, Resources, less, total_of
from pgsched.model.shapes import FEW_SHAPES
from pgsched.model.waits import DRAINED, Code, Wait

_MOST_NODES = 2000
_USUAL_POD_SLOTS = 110
_NAMED = 5


def more_nodes(trials: Trials, wait: Wait, choice: int) -> Change | None:
    """Of the best kind for the pod that found none or, with a `choice` of 1, the next."""
    pod = next((each for each in trials.pods if each.name == wait.subject), None) or _largest(trials)
    kinds = _kinds(trials, pod, wait.nearest if wait.code is Code.TOPOLOGY else "")
    tiers = trials.model.index(Network).tiers
    if choice >= max(len(kinds), 1):
        return None
    if kinds:
        like, room = kinds[choice], _offered(trials, kinds[choice])
        slices = devices.slices_of(trials.model, like.key)
        what = f"like {like.key} ({amounts(_of_interest(room, pod))}), with its labels{' and devices' * bool(slices)}"
        what += ", in its HyperNodes" * bool(tiers.with_copies({"": like}))
    else:
        like, what = _made_for(trials, pod), f"with {amounts(pod.requests) or 'room'} free"
        what += f", labelled {listed(f'{key}={value}' for key, value in like.labels.items())}" * bool(like.labels)
        room, slices = like.allocatable, []

    def add(draft: Draft, number: int) -> None:
        names = [f"{like.key}+{i}" for i in range(number)]
        for holder in tiers.with_copies(dict.fromkeys(names, like)):
            draft.put(holder)
        for name in names:
            cards = tuple(replace(card, uuid=f"{card.uuid}@{name}") for card in like.cards)
            draft.put(replace(like, key=name, uid="", labels=like.labels | {HOSTNAME: name}, cards=cards))
            for each in devices.copies(slices, name):
                draft.put(each)

    most = min(max(len(trials.pods), len(trials.expected), 1) + trials.rivals, _MOST_NODES)
    lacking = max(wait.need - wait.have, 1)
    each_holds = min(room.get(name, 0) // amount for name, amount in pod.requests.items())
    first = min(-(-lacking // max(each_holds, 1)), most)
    return Change(("nodes", like.key, what), add, lambda number: f"add {count(number, 'node')} {what}", most, first)


def uncordon(trials: Trials) -> Change | None:
    return _opening(trials, "uncordon {}", [each for each in _nodes(trials) if each.cordoned], cordoned=False)


def select(trials: Trials) -> Change | None:
    closed = [each for each in _nodes(trials) if not each.selected]
    return _opening(trials, "widen the scheduler's --node-selector to take in {}", closed, selected=True)


def cancel_drains(trials: Trials, wait: Wait) -> Change | None:
    named, drains = {each.subject for each in wait.causes if each.code == DRAINED}, trials.model.all(Drain)
    keys = sorted(key for key in drains if named & {"", key})

    def apply(draft: Draft, number: int) -> None:
        for key in keys[:number]:
            draft.change(Drain, key, until=trials.now)

    def words(number: int) -> str:
        return f"have an administrator cancel the drain of {listed(keys[: min(number, _NAMED)], number)}"

    return Change("drains", apply, words, len(keys)) if keys else None


def _opening(trials: Trials, words: str, closed: Sequence[Node], **fields: bool) -> Change | None:
    """Those that would take most of its pods come first."""
    nodes = trials.model.nodes

    def takes(node: Node) -> int:
        opened, row = replace(_opened(node), **fields), nodes.row_of[node.key]
        return sum(admits(opened, pod.constraints) and nodes.has_room(row, pod.requests) for pod in trials.pods[:100])

    closed = sorted(closed, key=takes, reverse=True)

    def apply(draft: Draft, number: int) -> None:
        for node in closed[:number]:
            draft.put(replace(_opened(node) if "cordoned" in fields else node, **fields))

    def named(number: int) -> str:
        return words.format(listed((each.key for each in closed[: min(number, _NAMED)]), number))

    return Change(words, apply, named, len(closed)) if closed else None


def _opened(node: Node) -> Node:
    """A controller keeps this taint in step with the cordon."""
    return replace(node, taints=tuple(each for each in node.taints if each.key != "node.kubernetes.io/unschedulable"))


def _nodes(trials: Trials) -> list[Node]:
    return sorted(trials.model.all(Node).values(), key=lambda node: node.key)


def _largest(trials: Trials) -> Pod:
    nothing = Pod("", "", "", 0, {PODS: 1})
    return max(
        trials.pods or trials.expected, key=lambda pod: sorted(pod.requests.items(), reverse=True), default=nothing
    )


def _kinds(trials: Trials, pod: Pod, best: str) -> list[Node]:
    """One node of each size that would take a pod. The commonest that are large enough for all its gang come first.

    `best` stands for its size: it is in the domain that lacks least.
    """
    samples, sizes = dict[object, Node](), Counter[object]()
    open_first = sorted(
        (each for each in _nodes(trials) if each.ready and each.selected),
        key=lambda node: (node.cordoned, node.key != best),
    )
    unfit = _never_serving(trials, pod)
    for node in (replace(_opened(each), cordoned=False) for each in open_first if each.key not in unfit):
        copy, room = replace(node, key="", labels=node.labels | {HOSTNAME: ""}), _offered(trials, node)
        if admits(copy, pod.constraints) and not less(pod.requests, room):
            size = frozenset(_of_interest(room, pod).items())
            samples.setdefault(size, node)
            sizes[size] += 1
    asked = list({frozenset(each.requests.items()): each.requests for each in trials.pods}.values())[:FEW_SHAPES]
    kinds = [samples[size] for size, _ in sizes.most_common()]
    return sorted(kinds, key=lambda node: any(less(requests, _offered(trials, node)) for requests in asked))


def _offered(trials: Trials, node: Node) -> Resources:
    nodes = trials.model.nodes
    return (nodes.facts[nodes.row_of[node.key]] or node).allocatable


def _never_serving(trials: Trials, pod: Pod) -> set[str]:
    """Nodes of one size may differ in what no amount shows, such as the model of their GPUs."""
    if not (task := trials.model.tasks.get(pod.key)):
        return set()
    allocators = (each for each in trials.session().hooks.plugins.values() if isinstance(each, Allocator))
    rulings = (ruling for each in allocators for ruling in each.fixed_predicate(task.shape))
    names = trials.model.nodes.names
    return {names[row] for ruling in rulings for row in (ruling.excluded & trials.model.nodes.present).nonzero()[0]}


def _made_for(trials: Trials, pod: Pod) -> Node:
    """Beside the pods that DaemonSets would put there."""
    term = next(iter(pod.constraints.node_terms or ()), ())
    labels = {each.key: next(iter(each.values), "") for each in term if each.operator in ("In", "Exists")}
    labels.pop(NODE_NAME, None)
    daemons = (each.template.requests for each in trials.model.all(DaemonSet).values())
    room = total_of((pod.requests, *daemons)) | {PODS: _USUAL_POD_SLOTS}
    return Node("new", room, labels=labels, features=pod.constraints.node_features)


def _of_interest(room: Resources, pod: Pod) -> Resources:
    return {name: amount for name, amount in room.items() if name in pod.requests}
