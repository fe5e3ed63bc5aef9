"""The prices that `usage` is given, in a file or as options."""

from collections.abc import Collection, Iterator
from decimal import Decimal
from pathlib import Path

from pgsched.cli.messages import fail
from pgsched.explain.chargeback import parse_price
from pgsched.explain.lookup import nearest
from pgsched.explain.words import in_order, listed
from pgsched.integrations import yaml_text
from pgsched.model.resources import PODS

_MOST_BYTES = 2**20


def read(file: Path | None, options: list[str]) -> dict[str, Decimal]:
    """By resource. An option goes before the file."""
    prices = _of_file(file) if file else {}
    for option in options:
        resource, equals, price = option.partition("=")
        if not (resource.strip() and equals):
            fail(f"--price: write RESOURCE=PRICE, such as cpu=0.03, not {option[:40]!r}")
        try:
            prices[resource.strip()] = parse_price(price)
        except ValueError as error:
            fail(f"--price: {error}")
    return prices


def _of_file(file: Path) -> dict[str, Decimal]:
    prices = {}
    try:
        with file.open(encoding="utf-8-sig") as opened:
            text = opened.read(_MOST_BYTES + 1)
        if len(text) > _MOST_BYTES:
            fail(f"{file}: it is larger than 1 MiB")
        for resource, item in yaml_text.read(text).mapping().items():
            try:
                prices[resource] = parse_price(item.text())
            except ValueError as error:
                raise item.error(str(error)) from None
    except (OSError, UnicodeError, yaml_text.ConfigError) as error:
        fail(f"{file}: {getattr(error, 'strerror', error)}")
    return prices or fail(f"{file}: it has no prices: write a line such as `cpu: 0.03` for each resource")


def mismatches(priced: Collection[str], used: Collection[str]) -> Iterator[str]:
    """A misspelt resource would otherwise be given away."""
    free = [name for name in in_order(used) if name not in priced and name != PODS]
    for name in in_order(name for name in priced if name not in used):
        near = nearest(name, free)
        yield f"{name} has a price, but nothing used it." + (f" Did you mean {near[0]}?" if near else "")
    if free:
        yield f"There is no price for {listed(free)}, so the cost leaves that out."
