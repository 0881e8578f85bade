"""The documents point only at files, headings and tests that exist."""

import ast
import functools
import re
import runpy
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
QUALIFICATION = ROOT / "tests" / "qualification.py"

CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
# Inline links and images, definitions of reference links, and HTML attributes.
LINK = re.compile(r"""(?:\]\(<?|^\[[^\]\n]+\]: +<?|\b(?:href|src)=["'])([^\s)>"']+)""", re.MULTILINE)


def links(markdown):
    """Return the path and the anchor of each relative link outside code."""
    targets = map(urlsplit, LINK.findall(CODE.sub("", markdown)))
    return [(unquote(target.path), target.fragment) for target in targets if not (target.scheme or target.netloc)]


def leads_somewhere(page, path, anchor):
    target = page.parent / path if path else page
    if not (anchor and target.is_file()):
        return target.exists()
    headings = re.findall(r"^#+ (.+)", CODE.sub("", target.read_text(encoding="utf-8")), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@functools.cache
def defined_tests(path):
    """Return the tests of a file, named as pytest names them."""
    names = set()
    for node in ast.parse(path.read_bytes()).body:
        is_class = isinstance(node, ast.ClassDef) and node.name.startswith("Test")
        prefix, members = (f"{node.name}::", node.body) if is_class else ("", [node])
        names |= {prefix + one.name for one in members if isinstance(one, ast.FunctionDef) and one.name[:4] == "test"}
    return names


def exists(citation):
    file, _, name = citation.partition("::")
    if not (ROOT / file).is_file():
        return False
    return name in defined_tests(ROOT / file) if name else bool(defined_tests(ROOT / file))


def cited(pattern):
    """Return what matches in the tables that are printed for a laboratory."""
    found = re.findall(pattern, runpy.run_path(str(QUALIFICATION))["markdown"]())
    assert found, f"Nothing in the qualification tables matches {pattern}"
    return found


def test_every_cited_test_exists():
    assert [citation for citation in cited(r"`(tests/[^` ]+)") if not exists(citation)] == []


def test_every_cited_benchmark_and_make_target_exists():
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(encoding="utf-8"), re.MULTILINE)
    assert [target for target in cited(r"`make ([\w-]+)`") if target not in targets] == []
    assert [path for path in cited(r"`(benchmarks/[^` ]+)") if not (ROOT / path).is_file()] == []


def test_no_requirement_id_is_used_twice():
    written = re.findall(r"(R-\d+):", QUALIFICATION.with_suffix(".yaml").read_text(encoding="utf-8"))
    assert sorted(written) == sorted(set(cited(r"\| (R-\d+) \|")))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_leads_to_a_file_and_heading(page):
    assert [link for link in links(page.read_text(encoding="utf-8")) if not leads_somewhere(page, *link)] == []


def test_the_readme_lists_every_page():
    listed = {ROOT / path for path, _ in links(PAGES[0].read_text(encoding="utf-8"))}
    assert [page.name for page in PAGES[1:] if page not in listed] == []


def test_the_checks_can_fail():
    markdown = '[`a`](a.md#x) [b](#b) [c](https://example.org/c) `[d](d)` <img src="e%201.png">\n[f]: ../f.py'
    assert links(markdown) == [("a.md", "x"), ("", "b"), ("e 1.png", ""), ("../f.py", "")]
    assert leads_somewhere(PAGES[0], "", "manual")
    assert not any(leads_somewhere(PAGES[0], *link) for link in [("", "absent"), ("absent.md", "")])
    assert exists("tests/test_docs.py::test_the_checks_can_fail")
    assert not any(map(exists, ["tests/test_docs.py::exists", "tests/test_docs.py::test_absent", "tests/absent.py"]))
