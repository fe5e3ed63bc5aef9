"""A quick count, which spares most of the searches for victims that would fail."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from pgsched.engine.framework.session import Session
from pgsched.engine.framework.victims import Leaving
from pgsched.model.apps import App
from pgsched.model.shapes import FEW_SHAPES, merged
from pgsched.model.tasks import Task


def could_make_room(session: Session, app: App, lacking: Sequence[Task], victims: Sequence[Task]) -> bool:
    """Whether there would be room for as many pods as the app lacks, if all the victims went."""
    nodes = session.model.nodes
    shapes = [task.shape for task in (app.pending.values() if app.lacks_room() else lacking)]
    least = merged(set(shapes), min)
    counts = Counter(least[shape] for shape in shapes)
    if len(counts) > FEW_SHAPES:
        return True
    going = [*victims, *session.model.index(Leaving).tasks(session.now)]
    usages = [task.node_usage for task in going if task.node_usage]
    rows = np.array([usage.row for usage in usages], np.intp)
    free = {
        name: np.bincount(rows, [float(usage.shape.requests.get(name, 0)) for usage in usages], nodes.size)
        + (nodes.allocatable[name] - nodes.used[name])
        for name in {name for shape in counts for name in shape.requests}
    }
    session.budget.spent += len(counts) + len(usages) / 20
    room = 0.0
    for shape, count in counts.items():
        # Large amounts are rounded in floating point, and the count must never be too low.
        slots = np.min([np.floor(free[name] / float(amount) + 1e-9) for name, amount in shape.requests.items()], axis=0)
        room += min(slots[session.fit.allowed(shape)].clip(0).sum(), count)
    return room >= len(lacking)
