"""`status.html`. It is drawn apart from the reports, whose figures need libraries that are slow to load."""

from datetime import date
from functools import partial
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from validator.register.grid import scanners_of
from validator.register.store import Register
from validator.register.timeline import timeline
from validator.results.model import folded
from validator.results.status import UNDECIDED_REFERENCE, Cell, Grid
from validator.runtime.resources import bundled
from validator.version import __version__
from validator.wording import counted

PAGE = "status.html"
_URGENCY = ("suspended", "overdue", "awaiting_decision", "not_cleared", "cleared")

Row = tuple[str, list[Cell | None]]


def rows_of(grid: Grid, scanners: list[str]) -> list[Row]:
    """Return each model's title and its cell on each scanner. Two that are called alike show their fingerprints."""
    models: dict[tuple[str, str, str], dict[str, Cell]] = {}
    for cell in grid.cells:
        models.setdefault((cell.product, cell.version, cell.fingerprint), {})[folded(cell.scanner)] = cell
    labels = [(product, version) for product, version, _ in models]
    rows: list[Row] = []
    for (product, version, fingerprint), cells in models.items():
        code = f" ({fingerprint[:8]})" if labels.count((product, version)) > 1 else ""
        rows.append((f"{product}, version {version}{code}", [cells.get(folded(name)) for name in scanners]))
    return rows


def by_urgency(grid: Grid) -> list[Cell]:
    """What stops work that was going on comes first, and what is merely planned comes last."""
    in_use = [cell for cell in grid.cells if not cell.withdrawn]
    in_prospect = {(cell.version, cell.fingerprint) for cell in in_use if cell.status != "not_cleared"}

    def rank(cell: Cell) -> tuple[bool, int, date]:
        can_wait = cell.reason == UNDECIDED_REFERENCE and (cell.version, cell.fingerprint) not in in_prospect
        return can_wait, _URGENCY.index(cell.status), cell.due or date.max

    return sorted(in_use, key=rank)


def status_page(register: Register, grid: Grid, site: str | None) -> bytes:
    known = register.as_of(grid.on)
    scanners = scanners_of(known)
    templates = Environment(loader=FileSystemLoader(bundled("templates")), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template(PAGE).render(
        grid=grid,
        site=site,
        today=date.today(),
        scanners=scanners,
        rows=rows_of(grid, scanners),
        due=by_urgency(grid),
        timelines={name: timeline(known, name) for name in scanners},
        link=partial(quote, errors="surrogateescape"),
        counted=counted,
        version=__version__,
    )
    return page.encode(errors="replace")
