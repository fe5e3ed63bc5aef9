"""How much of the cluster each queue has used, with older use counting for less."""

from pgsched.model.records import Record


class PastUsage(Record, frozen=True):
    """Of a queue's subtree, by path. It outlives the queue, and changes only when the queue's use does."""

    at: float
    average: float
    """Its dominant share of the cluster until then."""
    share: float
    """Its dominant share since."""

    def average_at(self, now: float, half_life_s: float) -> float:
        kept: float = 0.5 ** (max(now - self.at, 0) / half_life_s)
        return self.average * kept + self.share * (1 - kept)
