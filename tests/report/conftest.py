import pytest

from tests.report.build import build_results, encoded, tissue_picture
from tests.report.reader import page_of
from validator.results.changes import changed_calls
from validator.results.site import CasePicture
from validator.results.verdict import Flag

MARKUP = """<b>bold</b> '"><script>document.title="ran"</script>"""
HOSTILE = (
    "Aperio AT2 (Hauptgebäude, Raum 2.014, Institut für Pathologie)",
    "浜松 NanoZoomer",
    "Сканер \U0010fffd",
    "<img src=http://example.invalid/a>",
    "$a^2$ {{7*7}}",
    "=1+1",
    "O'Neil's \"new\" one",
    "Hamamatsu_NanoZoomer_S360_second_floor_east_wing_room_204",
)


@pytest.fixture(scope="session")
def full():
    """A rescan, a twin and a shifted scanner, with every section that a report can have."""
    results = build_results(
        scanners={"AT2": 0, "AT2-again": 0, "AT2-twin": 0, "GT450": 1.4},
        repeats={"AT2-again": "AT2"},
        lost={"GT450": 2},
        noise=0.1,
        flags=[Flag(kind="swap", scanners=["GT450"], cases=["C-00000001"], description="Their shapes cross.")],
        diagnosed=True,
        corrected=True,
    )
    changes = changed_calls(results)
    scans, tiles = ([encoded(tissue_picture(3, shift, size)[0]) for shift in (0, 1)] for size in ((240, 180), (96, 96)))
    pictures = [
        CasePicture(case=one.case, task="er", scanners=one.scanners, scans=scans, tiles=tiles, width_mm=9, aligned=True)
        for one in changes[:6]
    ]
    findings = {changes[0].case: "Tumour at the edge; reviewed", changes[1].case: MARKUP}
    return results.model_copy(update={"findings": findings, "case_pictures": tuple(pictures)})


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
    "routine": {
        "profile": "scores-only",
        "kind": "scores",
        "cases": 120,
        "routine": True,
        "noise": 0.3,
        "scanners": {"A": 0, "B": -1, "C": 0},
    },
    "each head": {"deployed": True, "heads": 3, "kind": "features", "noise": 0.5},
    "inconclusive": {
        "profile": "scores-only",
        "kind": "scores",
        "scanners": {"A": 0, "B": 0.4, "C": 0},
        "cases": 70,
        "noise": 0.35,
        "lost": {"C": 2},
        "observed": {"looks": 2},
    },
    "nothing": {"lost": {"A": 64, "B": 64}},
}


@pytest.fixture(scope="session")
def shapes():
    """One study of each kind, by name, with its page."""
    built = {
        name: build_results(**{"scanners": {"A": 0, "B": 1.4}, "cases": 64} | own) for name, own in _SHAPES.items()
    }
    return {name: (results, page_of(results)) for name, results in built.items()}
