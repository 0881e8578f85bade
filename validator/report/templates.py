"""The Jinja environment, with every value escaped, and the shipped styles."""

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from validator.profile import METRICS
from validator.report import format as numbers
from validator.runtime.resources import bundled
from validator.wording import counted, listed

_FORMATTERS = (
    *(numbers.number, numbers.estimate, numbers.interval, numbers.limit_text, numbers.title),
    *(numbers.decimal, numbers.percent, numbers.significant, counted, listed, numbers.moment),
)


def environment() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(bundled("templates")),
        autoescape=True,
        undefined=StrictUndefined,
    )
    templates.globals.update({formatter.__name__: formatter for formatter in _FORMATTERS})
    templates.globals.update(METRICS=METRICS, shipped=shipped)
    templates.filters.update(shortened=numbers.shortened)
    return templates


def shipped(name: str) -> Markup:
    """Return a style sheet or script of the templates folder, to be placed in a page as it is."""
    return Markup((bundled("templates") / name).read_text(encoding="utf-8"))


def stylesheet() -> Markup:
    """Return the type, tables, figures and verdict badges that every page of the product shares."""
    return shipped("base.css")
