"""The comparison as one HTML page that needs no other file."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from pgsched.simulator.comparison import Comparison
from pgsched.simulator.plots import HEIGHT, WIDTH, plots


def page(comparison: Comparison, source: str) -> str:
    loader = PackageLoader("pgsched.simulator", ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return environment.get_template("report.html").render(
        comparison=comparison, source=source, plots=plots(comparison), width=WIDTH, height=HEIGHT
    )
