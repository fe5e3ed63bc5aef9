"""A quick count, which spares most of the searches for victims that would fail."""

from collections import Counter
from collections.abc import Sequence

from pgsched.engine.framework.session import Session
from pgsched.engine.framework.victims import Leaving
from pgsched.engine.placement.vacancy import free_amounts, slots_in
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
    free = free_amounts(nodes, {name for shape in counts for name in shape.requests}, going)
    session.budget.spent += len(counts) + len(going) / 20
    room: float = sum(
        min(slots_in(free, shape.requests)[session.fit.allowed(shape)].sum(), count) for shape, count in counts.items()
    )
    return room >= len(lacking)
