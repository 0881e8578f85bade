"""Generated data folders, and running the command on them."""

import html
import io
import json
import re
import shutil
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import h5py
import numpy as np
from scipy.special import expit

from validator import Results, load_results
from validator.cli import invoke
from validator.report.pdf import Printer

WIDTH = 16
DECLARED = "threshold: 0.5\nscan_days: 5\n"  # without which no deployed model passes
QUICK_HEADS = "heads: {splits: 2, max_epochs: 8, learning_rate: 0.003, hidden_width: 16, attention_width: 8}"


@dataclass
class Outcome:
    code: int
    stdout: str
    stderr: str
    folders: list[Path]

    @property
    def folder(self):
        assert len(self.folders) == 1, self.stderr
        return self.folders[0]

    @property
    def results(self) -> Results:
        return load_results(self.folder)

    @property
    def text(self):
        """What a reader of the HTML report sees."""
        page = re.sub(r"(?s)<(style|script|svg)\b.*?</\1>", " ", (self.folder / "report.html").read_text())
        return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())

    @property
    def json(self):
        return json.loads(self.stdout)


@contextmanager
def abridged():
    """Skip UMAP, a run's estimate of its time, and every page of the PDF but the signatures'. Few tests look."""
    whole_print = Printer.print

    def print_signatures(printer, page, *rest):
        return whole_print(printer, re.sub(r'(?s)<main>.*(?=<section id="signatures">)', "<main>", page), *rest)

    with (
        patch.multiple(Printer, print=print_signatures, page_count=lambda *_: 1),
        patch("validator.pipeline.observe.umaps", return_value={}),
        patch("validator.pipeline.validate.duration_notes", return_value=[]),
        patch("validator.pipeline.durations.MEASURED_S", 0.001),
    ):
        yield


@contextmanager
def unprinted():
    """Seal each report around a blank page, since printing takes most of a small run's time."""
    from tests.signing.reports import BOXES, one_page_pdf

    def blank(results, attachments, paper):
        return SimpleNamespace(pdf=one_page_pdf(attachments), html=b"<p>", cases_csv=b"", signature_boxes=BOXES)

    with abridged(), patch("validator.pipeline.reports.render", blank):
        yield


def command(*arguments, out=None, whole=False):
    before = set(out.glob("reports/*")) if out else set()
    with (
        nullcontext() if whole else abridged(),
        redirect_stdout(io.StringIO()) as stdout,
        redirect_stderr(io.StringIO()) as stderr,
    ):
        code = invoke([*map(str, arguments), *(["--out", str(out)] if out else [])])
    folders = sorted(set(out.glob("reports/*")) - before) if out else []
    return Outcome(code, stdout.getvalue(), stderr.getvalue(), folders)


def run(profile, data, *flags, whole=False):
    return command("--profile", profile, "--data", data, *flags, out=data.parent / "out", whole=whole)


def declared_copy(source, tmp_path, **declared):
    """Copy a data folder and add the declarations that it lacks. One that is None is left out."""
    data = shutil.copytree(source, tmp_path / source.name, copy_function=shutil.copyfile)
    data.chmod(0o755)
    lines = [f"{key}: {value}\n" for key, value in ({"threshold": 0.5, "scan_days": 5} | declared).items() if value]
    with (data / "study.yaml").open("a") as file:
        file.write("\n" + "".join(lines))
    return data


def write_profile(folder, body=QUICK_HEADS, extends="breast-er"):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "profile.yaml"
    path.write_text(f"name: quick\nextends: {extends}\n{body}\n")
    return path


def write_table(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")


def write_bag(path, features):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["features"] = np.asarray(features, np.float32)


def make_bags(count, seed):
    """Return (count, tiles, WIDTH) and the classes. The first feature carries the class, the next eight the case."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    centres = np.zeros((count, WIDTH))
    centres[:, 0] = (2 * labels - 1) * rng.uniform(0.6, 2, count)
    centres[:, 1:9] = rng.standard_normal((count, 8))
    return 0.5 + centres[:, None] + 0.3 * rng.standard_normal((count, 6, WIDTH)), labels


def feature_site(data, scanners, *, cases=72, training=60, labelled=True, every=lambda bags: bags):
    """`scanners` maps a name to a function of the reference's bags. Each scanner also has a little noise of its own."""
    rng = np.random.default_rng(9)
    bags, labels = make_bags(cases, 1)
    for name, change in ({"ref": lambda bags: bags} | scanners).items():
        for number, bag in enumerate(every(change(bags + 0.03 * rng.standard_normal(bags.shape)))):
            write_bag(data / "features" / name / f"slide-{number:03}.h5", bag)
    if labelled:
        write_labels(data / "labels.csv", "slide", labels)
    if training:
        bags, labels = make_bags(training, 2)
        for number, bag in enumerate(bags):
            write_bag(data / "training" / "features" / f"train-{number:03}.h5", bag)
        write_labels(data / "training" / "labels.csv", "train", labels)
    (data / "study.yaml").write_text(f"reference: ref\nsampling: random\n{DECLARED}")
    return data


def write_labels(path, prefix, labels):
    status = np.array(["negative", "positive"])[labels]
    grades = [2 if number % 5 == 4 else 1 + 2 * label for number, label in enumerate(labels)]
    rows = [(f"{prefix}-{n:03}", s, s, s, grade) for n, (s, grade) in enumerate(zip(status, grades, strict=True))]
    write_table(path, "slide_id,er,pr,her2,grade", rows)


def score_site(data, change=lambda logits: logits, *, cases=120, positive=0.5, confidence=(0.8, 3), noise=0.1):
    """Two scanners' scores. `change` maps the reference's logits to the candidate's; NaN is a missing score."""
    rng = np.random.default_rng(3)
    labels = (np.arange(cases) < positive * cases).astype(int)
    logits = (2 * labels - 1) * rng.uniform(*confidence, cases)
    scores = {"ref": expit(logits), "new": expit(change(logits) + noise * rng.standard_normal(cases))}
    rows = [(f"slide-{n:03}", name, p) for name in scores for n, p in enumerate(scores[name]) if np.isfinite(p)]
    write_table(data / "scores.csv", "slide_id,scanner,score", rows)
    (data / "study.yaml").write_text(f"reference: ref\nsampling: random\n{DECLARED}")
    return data
