"""From slides to a verified report, with a pretrained encoder."""

import csv
import shutil

import h5py
import jsonschema
import pytest
import torch
from pypdf import PdfReader

from tests.heads.reference import ReferenceHead
from tests.pipeline.sites import command, run, write_profile
from tests.preflight.studies import SHAPES, slide
from validator import Results
from validator.demo import ENCODER, write_study
from validator.encoders import find_encoder

FINDING = "Compare case-001.svs with CASE-003; <b>{{ 7*7 }}</b>"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("slides")
    data = root / "data"
    write_study(data, cases=6, training=4)
    damaged = data / "slides" / "Twin" / "case-002.svs"
    damaged.write_bytes(damaged.read_bytes()[:20_000])
    with (data / "study.yaml").open("a") as file:
        file.write(f'findings: {{case-001: "{FINDING}"}}\n')
    profile = write_profile(root, "heads: {splits: 2, max_epochs: 2}\nregistration: {max_tiles: 8}")
    return data, profile, run(profile, data, whole=True)


def test_slides_become_a_report_that_verifies(study):
    data, _, outcome = study
    results = outcome.results
    assert outcome.code in (3, 4)  # six cases can never pass
    distance = {row.scanners: row.estimate for row in results.measurements if row.metric == "cosine_distance"}
    assert 0 < 3 * distance["Reference", "Twin"] < distance["Reference", "Shifted"]
    assert {row.metric for row in results.measurements} >= {"tissue_ratio", "tile_cosine_distance", "auc", "mantel"}
    assert all(results.figures.tile_umap[scanner] for scanner in ("Reference", "Twin", "Shifted"))
    for name, cases in results.figures.umap_cases.items():
        assert len(cases["Twin"]) == len(getattr(results.figures, name)["Twin"])
        assert set(cases["Reference"]) - set(cases["Twin"]) == {results.exclusions[0].case}
    certificate = data.parent / "out" / "private" / results.report_id / "cert.pem"
    assert command("verify", outcome.folder, "--trust", certificate).code == 0
    jsonschema.validate(results.model_dump(mode="json"), Results.model_json_schema())


def test_an_unreadable_slide_is_excluded_and_listed(study):
    data, _, outcome = study
    (exclusion,) = outcome.results.exclusions
    with (data.parent / "out/private" / outcome.results.report_id / "pseudonyms.csv").open(
        encoding="utf-8-sig"
    ) as file:
        assert dict(csv.reader(file))[exclusion.case] == "case-002"
    assert (exclusion.scanner, outcome.results.scanners["Twin"].analysed) == ("Twin", 5)
    assert exclusion.reason in outcome.text


def test_no_id_reaches_the_report_folder_and_text_stays_text(study):
    data, _, outcome = study
    pages = [page.extract_text() for page in PdfReader(outcome.folder / "report.pdf").pages]
    assert all("generated" in page.lower() for page in pages)
    for content in [*(path.read_bytes() for path in outcome.folder.iterdir()), "".join(pages).encode()]:
        for secret in (b"case-00", b"CASE-00", b"train-00", str(data.parent).encode()):
            assert secret not in content
    assert "<b>{{ 7*7 }}</b>" in outcome.text


def test_a_second_run_redoes_nothing_and_measures_the_same(study):
    data, profile, first = study
    second = run(profile, data, "--workers", 1).results
    assert second.provenance.work == {"slides_extracted": 0, "slides_reused": 21, "heads_trained": 0, "heads_reused": 2}
    assert second.measurements == first.results.measurements


def test_extract_writes_a_data_folder_that_gives_the_same_measurements(study):
    data, profile, first = study
    outcome = command("extract", "--data", data, "--json", out=data.parent / "out")
    assert outcome.code == 2
    assert [(p["scanner"], p["file"].endswith("case-002.svs")) for p in outcome.json["problems"]] == [("Twin", True)]
    (folder,) = (data.parent / "out").glob("*resnet18*")
    with h5py.File(folder / "features" / "Twin" / "case-001.h5") as file:
        assert (file["features"].shape[1], file["coords"].shape) == (512, (len(file["features"]), 2))

    again = command("--profile", profile, "--data", folder, out=data.parent / "again").results
    assert [loss.reason for loss in again.exclusions] == [loss.reason for loss in first.results.exclusions]
    assert (again.equipment["Twin"].received, again.numerical_floor) == (6, first.results.numerical_floor)
    assert set(again.measurements) <= set(first.results.measurements)
    assert len(again.measurements) > 50


def test_saved_heads_bind_the_encoder(study, tmp_path):
    data, _, _ = study
    (head,) = (data.parent / "out").glob("heads/*/er.yaml")
    shutil.copytree(data, tmp_path / "data")
    (tmp_path / "data" / "study.yaml").write_text(f"head: {head}\n")
    outcome = run("breast-er", tmp_path / "data", "--encoder", "timm:resnet50.a1_in1k")
    assert outcome.code == 2
    assert "made for another encoder" in outcome.stderr


def test_two_encoders_on_copied_slides_give_two_reports_that_cannot_pass(study, tmp_path):
    data, _, _ = study
    for scanner in ("a", "b"):
        (tmp_path / "data/slides" / scanner).mkdir(parents=True)
        for name in ("case-001.svs", "case-003.svs"):
            shutil.copy(data / "slides/Reference" / name, tmp_path / "data/slides" / scanner)
    profile = write_profile(tmp_path, "registration: {enabled: false}", "embedding-only")
    outcome = run(profile, tmp_path / "data", "--encoder", ENCODER, "--encoder", "timm:resnet50.a1_in1k", "--json")
    assert (outcome.code, len(outcome.folders)) == (4, 2)
    assert [results["encoder"]["width"] for results in outcome.json["runs"]] == [512, 2048]
    for results in outcome.json["runs"]:
        assert [row["met"] for row in results["preconditions"] if row["name"] == "not_copies"] == [False]
    assert "resnet50" in (tmp_path / outcome.json["comparison"]).read_text()


def test_a_swap_still_blocks_a_pass_after_extract(tmp_path):
    swapped = {"bar": "corner", "corner": "bar"}
    for shape in SHAPES:
        slide(tmp_path / "data/slides/A" / f"{shape}.svs", shape, seed=0)
        slide(tmp_path / "data/slides/B" / f"{shape}.svs", swapped.get(shape, shape), seed=1)
    extracted = command("extract", "--data", tmp_path / "data", "--encoder", ENCODER, "--json", out=tmp_path / "out")
    (folder,) = extracted.json["folders"]

    def flags():
        found = command("check", "--data", folder, "--reference", "B", "--json", out=tmp_path / "out").json["flags"]
        return [(flag["kind"], flag["scanners"], flag["cases"], flag["finding"]) for flag in found]

    assert flags() == [("swap", ["B", "A"], ["bar", "corner"], None)]
    results = command("--profile", "embedding-only", "--data", folder, out=tmp_path / "out").results
    assert [row.met for row in results.preconditions if row.name == "flags_resolved"] == [False]
    (tmp_path / folder / "study.yaml").write_text("findings: {bar: Reviewed}")
    assert flags() == [("swap", ["B", "A"], ["bar", "corner"], None)]
    (tmp_path / folder / "study.yaml").write_text("findings: {bar: {kind: swap, text: Reviewed}}")
    assert flags() == [("swap", ["B", "A"], ["bar", "corner"], "Reviewed")]


def test_extract_cuts_the_tiles_that_a_frozen_head_takes(tmp_path):
    data = slide(tmp_path / "data/slides/A/disc.svs", "disc").parents[2]
    torch.save(ReferenceHead(512, 4, 4).state_dict(), data / "er.pt")
    (data / "study.yaml").write_text("head: er.yaml")
    (data / "er.yaml").write_text(
        f"task: er\nclasses: [negative, positive]\nthreshold: 0.4\nencoder: {{name: '{ENCODER}'}}\nweights: er.pt\n"
        "tiling: {size_px: 224, mpp: 0.5, colour: raw}"
    )
    assert command("extract", "--data", data, out=tmp_path / "out").code == 0
    with h5py.File(next(tmp_path.glob("out/*/features/A/disc.h5"))) as file:
        assert set(file["coords"][()].flat) == {0, 224}


@pytest.mark.parametrize("name", ["run", "check"])
@pytest.mark.parametrize("flag", ["--key", "--weights"])
def test_a_bad_key_or_weight_file_is_found_before_extraction(study, tmp_path, name, flag):
    data, profile, _ = study
    (tmp_path / "damaged.bin").write_bytes(b"neither a key nor weights")
    outcome = command(name, "--profile", profile, "--data", data, flag, tmp_path / "damaged.bin", out=tmp_path / "out")
    assert (outcome.code, list(tmp_path.glob("out/**/*.h5"))) == (2, [])
    assert f"error: {tmp_path / 'damaged.bin'}" in outcome.stderr


def test_weights_that_are_not_the_published_ones_are_named_before_extraction(tmp_path):
    data = slide(tmp_path / "data/slides/A/disc.svs", "disc").parents[2]
    other = find_encoder("timm:resnet50.a1_in1k").weights_path
    (tmp_path / "own.yaml").write_text(
        f"name: own\nextends: resnet50-imagenet\nweights: [{{file: model.safetensors, sha256: {'a' * 64}}}]"
    )
    flags = ["--data", data, "--encoder", tmp_path / "own.yaml", "--weights", other, "--json"]
    warnings = command("check", *flags, out=tmp_path / "out").json["warnings"]
    assert [warning["file"] for warning in warnings if "SHA-256" in warning["reason"]] == [str(other)]


def test_the_extracted_manifest_keeps_a_scans_time_of_day(tmp_path):
    """Without it, a morning's scan would count as made after that afternoon's service."""
    data = slide(tmp_path / "data/slides/A/one.svs", "disc").parents[2]
    (data / "manifest.csv").write_text("slide_id,scanner,path,date\none,A,slides/A/one.svs,2026-03-02 08:10\n")
    (folder,) = command("extract", "--data", data, "--encoder", ENCODER, "--json", out=tmp_path / "out").json["folders"]
    with (tmp_path / folder / "manifest.csv").open() as file:
        assert next(csv.DictReader(file))["date"] == "2026-03-02 08:10:00"


def test_a_formula_in_a_name_stays_text_in_the_extracted_manifest(tmp_path):
    data = slide(tmp_path / "data/slides/+A/=1+1.svs", "disc").parents[2]
    (folder,) = command("extract", "--data", data, "--encoder", ENCODER, "--json", out=tmp_path / "out").json["folders"]
    with (tmp_path / folder / "manifest.csv").open() as file:
        assert list(csv.reader(file))[1] == ['="=1+1"', '="+A"', "features/+A/=1+1.h5", "", ""]
    summary = command("check", "--data", folder, "--json", out=tmp_path / "out").json["summary"]
    assert summary["scanners"]["+A"]["usable"] == 1
