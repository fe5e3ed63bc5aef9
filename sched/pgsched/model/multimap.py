"""Values in groups, of which an empty one is forgotten."""

from collections.abc import Hashable
from typing import TypeVar

Group = TypeVar("Group", bound=Hashable)
Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")


class Multimap(dict[Group, dict[Key, Item]]):
    def __missing__(self, group: Group) -> dict[Key, Item]:
        return {}

    def add(self, group: Group, key: Key, item: Item) -> None:
        self.setdefault(group, {})[key] = item

    def remove(self, group: Group, key: Key) -> None:
        members = self[group]
        del members[key]
        if not members:
            del self[group]
