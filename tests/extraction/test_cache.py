import os
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import tifffile

from tests.extraction.material import TILING, Watcher, digests, reused, scan_of, slide
from validator.errors import InputError, ScanError
from validator.extraction import cache, extract, survey_slides
from validator.extraction.slide import _origins
from validator.runtime import subprocesses
from validator.runtime.machine import Machine


@pytest.fixture(autouse=True)
def _files_settle_at_once(monkeypatch):
    monkeypatch.setattr(cache, "_COARSEST_CLOCK_NS", 0)


def run(study, folder, surveys=None, **options):
    return extract(
        surveys or study.surveys, [study.encoder], TILING, Machine(folder, device="cpu", workers=1), **options
    )


def test_a_second_run_starts_no_reader(study, tmp_path, monkeypatch):
    surveys = survey_slides(study.scans, TILING, Machine(tmp_path, workers=1))
    assert list(surveys.items()) == list(study.surveys.items())
    first = run(study, tmp_path)
    monkeypatch.setattr(subprocesses, "_Child", None)
    watcher = Watcher()
    second = run(study, tmp_path, surveys=survey_slides(study.scans, TILING, Machine(tmp_path)), progress=watcher)
    assert (reused(first), reused(second)) == ([False] * 6, [True] * 6)
    assert (digests(second), second.floors, second.encoders) == (digests(first), first.floors, first.encoders)
    assert watcher.stages == {"Checking the cache": [6, 6]}
    assert "6 of 6 slides came from the cache" in watcher.notes[-1]


def test_damaged_and_misplaced_files_are_redone_and_a_moved_slide_is_not(study, tmp_path):
    folder = shutil.copytree(study.cache, tmp_path / "cache")
    files = [folder / outcome.bags["small"].path.relative_to(study.cache) for outcome in study.result.outcomes.values()]
    content = bytearray(files[0].read_bytes())
    content[content.index(study.result.outcomes[study.scans[0]].bags["small"].probes.tobytes()) + 1] ^= 1
    files[0].write_bytes(content)
    files[1].write_bytes(files[1].read_bytes()[:-100])
    shutil.copyfile(files[4], files[2])
    files[3].unlink()
    moved = scan_of(shutil.copy(study.scans[5].path, tmp_path / "moved.svs"), "B")
    result = run(study, folder, dict(zip([*study.scans[:5], moved], study.surveys.values(), strict=True)))
    assert reused(result) == [False, False, False, False, True, True]
    assert digests(result) == digests(study.result)


def test_a_slide_replaced_in_place_with_its_size_and_date_is_redone(study, tmp_path):
    path = tmp_path / "a.svs"
    scans, outcomes = [scan_of(path, "A")], []
    for source in study.scans[:2]:
        path.write_bytes(source.path.read_bytes().ljust(500_000, b"\0"))
        os.utime(path, (1, 1))
        surveys = survey_slides(scans, TILING, Machine(tmp_path / "cache", workers=1))
        outcomes += digests(run(study, tmp_path / "cache", surveys))
    assert surveys == {scans[0]: study.surveys[study.scans[1]]}
    assert outcomes == digests(study.result)[:2]


def test_a_file_written_a_moment_ago_is_not_trusted_by_its_stamp(tmp_path, monkeypatch):
    monkeypatch.undo()
    (tmp_path / "a.svs").touch()
    assert not cache.stamp_of(tmp_path / "a.svs").settled


def test_a_damaged_memo_is_forgotten(tmp_path):
    store = cache.Cache(tmp_path)
    store.remember("hashes", "key", "abc")
    assert store.recall("hashes", "key") == "abc"
    (tmp_path / "hashes/key").write_text((tmp_path / "hashes/key").read_text()[:-1] + "d")
    assert store.recall("hashes", "key") is None


def test_the_key_covers_all_that_changes_features(study):
    def key(
        scan=study.scans[0], survey=study.surveys[study.scans[0]], content="a", tiling=TILING, kind="cpu", **record
    ):
        records = {"small": study.result.encoders["small"].model_copy(update=record)}
        engine = SimpleNamespace(tiling=tiling, kind=kind, records=records)
        return _origins(scan, survey, content, engine)["small"].cache_key

    path = study.scans[0].path
    tilings = {"size_px": 65, "mpp": 1.0, "min_tissue": 0.5, "colour": "icc", "min_sharpness": 1.0}
    assert set(tilings) == set(type(TILING).model_fields)
    keys = [
        key(),
        key(content="b"),
        key(scan=scan_of(path, None)),
        key(scan=scan_of(path, "A", mpp=0.49)),
        key(survey=study.surveys[study.scans[1]]),
        key(kind="cuda"),
        key(precision="fp16"),
        key(fingerprint=study.other.fingerprint),
        *(key(tiling=TILING.model_copy(update={name: value})) for name, value in tilings.items()),
    ]
    assert len(set(keys)) == len(keys)
    assert key(scan=scan_of(path.with_name("renamed.svs"), "B")) == key()


def test_a_damaged_slide_is_refused_again_without_the_encoder(study, tmp_path):
    scan, survey = slide(tmp_path / "a.svs", 0)
    with tifffile.TiffFile(scan.path) as file:
        page = file.pages[0]
        index = page.chunked[1] + 1
        offset, length = page.dataoffsets[index], page.databytecounts[index]
    with scan.path.open("r+b") as file:
        file.seek(offset + length // 2)
        file.write(bytes(length // 4))
    (first,) = run(study, tmp_path / "cache", {scan: survey}).outcomes.values()
    shutil.rmtree(tmp_path / "cache/features")
    (second,) = run(study, tmp_path / "cache", {scan: survey}).outcomes.values()
    assert isinstance(first, ScanError)
    assert "damaged" in first.cause
    assert second.args == first.args
    assert not (tmp_path / "cache/features").exists()  # no file was even begun


def test_a_full_disk_is_named_and_the_run_resumes(study, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(done):
        if done > 36:
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))

    try:
        with pytest.raises(InputError, match="The disk is full") as caught:
            run(study, tmp_path, progress=Watcher(fill))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not isinstance(caught.value, ScanError)
    assert not list(tmp_path.rglob("*.partial"))
    result = run(study, tmp_path)
    assert reused(result) == [True, True, False, False, False, False]
    assert digests(result) == digests(study.result)


def test_a_cache_that_cannot_be_made_is_named(study, tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(InputError, match="cannot be written"):
        run(study, tmp_path / "out/cache")


def test_two_runs_share_one_cache(study, tmp_path):
    with ThreadPoolExecutor(2) as threads:
        results = list(threads.map(lambda _: run(study, tmp_path), range(2)))
    assert digests(results[0]) == digests(results[1]) == digests(study.result)
    assert len(list((tmp_path / "features/small").iterdir())) == 6


def test_scratch_files_are_swept_only_when_no_other_run_is_alive(tmp_path):
    scratch = tmp_path / ".a.partial"
    with cache.Cache(tmp_path).in_use():
        scratch.touch()
        with cache.Cache(tmp_path).in_use():
            pass
        assert scratch.exists()
    assert not scratch.exists()


def test_surveying_needs_no_torch_and_names_a_bad_file(study, tmp_path):
    (tmp_path / "empty.svs").touch()
    code = (
        "import sys, pathlib, validator.extraction as e, validator.profile as p, validator.study as s\n"
        "scans = [s.Scan(name, 'A', pathlib.Path(name)) for name in sys.argv[1:]]\n"
        "from validator.runtime.machine import Machine\n"
        "machine = Machine(pathlib.Path(), workers=1, dry_run=True)\n"
        "print(*(type(x).__name__ for x in e.survey_slides(scans, p.Tiling(), machine).values()), "
        "'torch' in sys.modules)"
    )
    paths = [tmp_path / "empty.svs", study.scans[0].path, tmp_path / "missing.svs"]
    assert subprocess.check_output([sys.executable, "-c", code, *paths]) == b"ScanError Survey ScanError False\n"
