"""A stored row names its class, so of two classes with one name, one could not be read back."""

from collections import Counter

import pytest

from pgsched.integrations.registry import installed
from pgsched.model.effects import Effect
from pgsched.model.records import Record


@pytest.mark.parametrize("base", [Record, Effect])
def test_no_two_stored_classes_share_a_name(base):
    installed()
    kinds = [base]
    for kind in kinds:
        kinds += kind.__subclasses__()
    names = Counter(kind.__name__ for kind in set(kinds) if kind.__module__.startswith("pgsched."))
    assert [name for name, count in names.items() if count > 1] == []
