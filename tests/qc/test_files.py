"""Control slides and feature files."""

import shutil

import cv2
import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.extraction.material import small_encoder, tissue
from tests.pipeline.sites import command, make_bags, write_bag, write_profile
from tests.qc.visits import day, record_of, rows_of, statuses, steady, write_scores
from validator.errors import InputError
from validator.features import read_features
from validator.report.control_findings import Watched
from validator.slides import write_slide

HEAD = """task: er
classes: [negative, positive]
encoder: {name: any}
tiling: null
weights: probe.safetensors
trained_on: {ids: [H25-0000]}
production_scores: of-other-slides.csv
"""


def charts_of(record):
    return record.scanners["AT2"].periods[-1].charts


def path_of(data, visit, control, suffix=".h5"):
    return data / "controls/AT2" / str(day(visit)) / f"H25-{control:04}{suffix}"


@pytest.fixture
def data(tmp_path):
    """Thirteen visits, of which the last has changed."""
    rng, (bags, _) = np.random.default_rng(0), make_bags(5, 1)
    for visit in range(13):
        for control, bag in enumerate(bags + rng.normal(0, 0.05, bags.shape) + 0.3 * (visit == 12)):
            write_bag(path_of(tmp_path / "data", visit, control), bag)
    return tmp_path / "data"


def test_features_need_no_profile_head_or_second_scanner(data):
    record = record_of(data)
    assert (list(charts_of(record)), statuses(record)) == (["embedding"], "." * 12 + "X")


def test_a_frozen_head_and_a_product_s_scores_are_charted_beside_the_embedding(data):
    save_file({"weight": np.ones((1, 16), "f4"), "bias": np.full(1, -8, "f4")}, data / "probe.safetensors")
    (data / "er.yaml").write_text(HEAD)
    write_scores(data.parent, rows_of(steady()), "head: er.yaml")
    record = record_of(data)
    assert [chart.title for chart in charts_of(record).values()][:2] == ["er", "score (scores.csv)"]
    assert Watched.of(record, "AT2").latest[0].startswith("er: the mean moved by +")


def test_an_absent_damaged_or_copied_file_is_named_and_an_empty_folder_is_a_visit(data):
    shutil.copy(path_of(data, 3, 0), path_of(data, 10, 0))
    path_of(data, 11, 1).write_text("damaged")
    path_of(data, 11, 2).unlink()
    path_of(data, 13, 0).parent.mkdir()
    record = record_of(data)
    assert statuses(record)[10:] == "??X?"
    visits = record.scanners["AT2"].periods[0].visits[10:]
    assert [len(visit.missing) for visit in visits] == [1, 2, 0, 5]
    assert f"copy of a scan from AT2 on {day(3)}" in str(visits[0].missing)


def test_copies_of_the_first_scans_are_never_in_control(data):
    for visit, control in np.ndindex(12, 5):
        shutil.copy(path_of(data, 0, control), path_of(data, visit + 1, control))
    assert statuses(record_of(data)) == "." + "?" * 12


def test_a_day_may_have_several_folders(data):
    for control in range(5):
        later = data / "controls/AT2" / f"{day(12)}T1430" / f"H25-{control:04}.h5"
        later.parent.mkdir(exist_ok=True)
        path_of(data, 11, control).rename(later)
    path_of(data, 11, 0).parent.rmdir()
    assert statuses(record_of(data))[-2:] == "X."


def test_deleting_the_first_scans_gives_the_embedding_no_new_target(data):
    assert command("qc", "--data", data, out=data.parent / "out").code == 3
    for visit in range(12):
        shutil.rmtree(path_of(data, visit, 0).parent)
    rng = np.random.default_rng(1)
    for control in range(5):
        write_bag(path_of(data, 13, control), read_features(path_of(data, 12, control)) + rng.normal(0, 0.05, 16))
    record = record_of(data)
    assert (statuses(record)[-1], record.verdict) == ("?", "out_of_control")


def test_a_change_at_the_second_visit_is_not_learned_as_the_noise_of_a_rescan(tmp_path):
    rng, (bags, _) = np.random.default_rng(0), make_bags(5, 1)
    for visit in range(4):
        for control, bag in enumerate(bags + rng.normal(0, 0.05, bags.shape) + 0.5 * (visit > 0)):
            write_bag(path_of(tmp_path / "data", visit, control), bag)
    assert statuses(record_of(tmp_path / "data")) in (".?XX", ".XXX")


@pytest.mark.parametrize(
    ("name", "width", "message"),
    [
        (f"{day(13)}/H25-0000.h5", 8, "8 wide"),
        (f"{day(12):%Y%m%d}/H25-0000.h5", 16, "same day"),
        ("H25-0000.h5", 16, "in no folder for a date"),
        ("latest/H25-0000.h5", 16, '"latest" is not a date'),
        (f"{day(13)}/H25-0000.svs", 16, "both slides and feature files"),
    ],
)
def test_what_would_be_misread_is_refused(data, name, width, message):
    write_bag(data / "controls/AT2" / name, np.ones((3, width)))
    with pytest.raises(InputError, match=message):
        record_of(data)


def test_slides_show_the_likely_cause_and_a_new_visit_extracts_only_its_own(tmp_path):
    small_encoder(tmp_path, "small", 0)
    data, rng = tmp_path / "data", np.random.default_rng(0)
    profile = write_profile(tmp_path, "tiling: {size_px: 64, mpp: 0.87}", "embedding-only")

    def visit(number, change=lambda pixels: pixels, serial="SS100"):
        for control in range(2):
            pixels = change(tissue(control)) + rng.normal(0, 1, (780, 780, 1))
            write_slide(
                path_of(data, number, control, ".svs"), pixels.clip(0, 255).astype(np.uint8), 0.5, serial=serial
            )

    for number in range(3):
        visit(number)
    flags = {"encoders": (str(tmp_path / "small.yaml"),), "workers": 1}
    assert statuses(record_of(data, profile, **flags)) == "..."
    visit(3, lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 1.5), serial="SS200")
    record = record_of(data, profile, **flags)
    assert statuses(record) == "...X"
    assert record.provenance.work == {"slides_extracted": 2, "slides_reused": 6}
    said = " ".join(Watched.of(record, "AT2").latest)
    assert "Sharpness: the mean moved by −0.5" in said  # (1.5 px × 0.5 µm)² = 0.56
    assert "Colour" not in said
    assert [(one.date, one.kind) for one in record.scanners["AT2"].events] == [(day(3), "device")]
