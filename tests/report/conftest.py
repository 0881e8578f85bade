import pytest

from tests.report.build import build_results
from tests.report.reader import page_of
from validator.results.verdict import Flag

HOSTILE = (
    "Aperio AT2 (Hauptgebäude, Raum 2.014, Institut für Pathologie)",
    "浜松 NanoZoomer",
    "Сканер \U0010fffd",
    "<img src=http://example.invalid/a>",
    "$a^2$ {{7*7}}",
    "=1+1",
    "Hamamatsu_NanoZoomer_S360_second_floor_east_wing_room_204",
)


@pytest.fixture(scope="session")
def full():
    """A rescan, a twin and a shifted scanner, with every section that a report can have."""
    results = build_results(
        scanners={"AT2": 0, "AT2-again": 0, "AT2-twin": 0, "GT450": 1.4},
        repeats={"AT2-again": "AT2"},
        lost={"GT450": 2},
        flags=[Flag(kind="swap", scanners=["GT450"], cases=["C-00000001"], description="Their shapes cross.")],
        diagnosed=True,
        corrected=True,
    )
    case = next(one for one in results.figures.cases if len({s.call for s in one.scores["er"].values()}) > 1)
    return results.model_copy(update={"findings": {case.case: "Tumour at the edge; reviewed"}})


@pytest.fixture(scope="session")
def full_page(full):
    return page_of(full)


@pytest.fixture(scope="session")
def hostile():
    """Long names, other scripts, a character that no font has, markup, template syntax and a formula."""
    results = build_results("embedding-only", dict.fromkeys(HOSTILE, 0) | {HOSTILE[3]: 2}, cases=32)
    site = '</style><link rel="attachment" href="notes.txt"><script>document.title="ran"</script>\x0b'
    study = results.study.model_copy(update={"site": site, "generated": False})
    return results.model_copy(update={"study": study, "findings": {results.figures.cases[0].case: "@SUM(A1)"}})


_SHAPES = {
    "scores": {"profile": "scores-only", "kind": "scores", "labelled": False},
    "calls": {"profile": "calls-only", "kind": "scores", "calls_only": True, "labelled": False},
    "three classes": {"profile": "breast-grade", "kind": "features", "heads": 1},
    "no reference": {"profile": "embedding-only", "scanners": dict.fromkeys("ABCDE", 0) | {"F": 2}, "reference": False},
    "collapsed": {"profile": "embedding-only", "collapsed": True},
    "few cases": {"cases": 24, "scanners": {"A": 0, "B": 0}, "heads": 1},
    "nothing": {"lost": {"A": 64, "B": 64}},
}


@pytest.fixture(scope="session")
def shapes():
    """One study of each kind, by name, with its page."""
    built = {
        name: build_results(**{"scanners": {"A": 0, "B": 1.4}, "cases": 64} | own) for name, own in _SHAPES.items()
    }
    return {name: (results, page_of(results)) for name, results in built.items()}
