"""Which precision a study gets, and that it keeps it. Whether the CPU has bf16 natively is set by each test."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.extraction.material import small_encoder, tissue
from tests.pipeline.sites import command, unprinted, write_profile
from validator.encoders import find_encoder
from validator.errors import InputError
from validator.features import inspect_bag, read_features
from validator.pipeline.control import quality_control
from validator.pipeline.inputs import RunSettings, read_inputs, read_inputs_to_verify
from validator.pipeline.precision import of_corrections, of_training_features, with_precision
from validator.signing import generate_key
from validator.slides import write_slide


class Site:
    def __init__(self, folder):
        self.folder, self.data, self.out = folder, folder / "data", folder / "out"
        self.encoder = small_encoder(folder, "small", 0).weights_path.with_suffix(".yaml")
        body = "tiling: {size_px: 64, mpp: 0.87}\nregistration: {enabled: false}"
        self.profile = write_profile(folder, body, "embedding-only")
        for case in range(3):
            for shift, scanner in enumerate("AB"):
                write_slide(self.data / "slides" / scanner / f"{case}.svs", tissue(case) - np.uint8(shift), 0.5)
        (self.data / "study.yaml").write_text("reference: A\n")

    def command(self, name, *flags):
        given = ("--profile", self.profile, "--data", self.data, "--encoder", self.encoder, *flags)
        with unprinted():
            return command(name, *given, out=self.out)

    def settings(self, **flags):
        given = {"profile": self.profile, "data": self.data, "out": self.out, "encoders": (str(self.encoder),)}
        return RunSettings(**given | {"device": "cpu", "workers": 1} | flags)

    def precision(self, **flags):
        return read_inputs(self.settings(**flags)).encoders[0].precision_on(torch.device("cpu"))


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture
def native(tmp_path, monkeypatch):
    def set_flags(has_bf16):
        (tmp_path / "cpuinfo").write_text(f"flags\t: fpu avx2 {'avx512_bf16' if has_bf16 else 'avx512f'} fsrm\n")

    monkeypatch.setattr("validator.runtime.resources.CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr("validator.pipeline.precision.first_device", lambda name: "cpu")
    set_flags(False)
    return set_flags


def test_bf16_is_the_default_only_where_it_is_native_and_harmless(site, native):
    assert site.precision() == "fp32"
    assert site.precision(precision="fp16") == "fp16"
    native(True)
    assert site.precision() == "bf16"
    assert site.precision(precision="fp32") == "fp32"
    assert site.precision(scheduler="tcp://127.0.0.1:1") == "fp32"  # the workers' CPUs are unknown, and none is asked

    path = site.encoder.with_suffix(".safetensors")
    weights = {name: tensor.clone() for name, tensor in load_file(path).items()}
    weights["patch_embed.proj.bias"] += 300  # which the norms take away again, after bf16 has rounded off the tile
    save_file(weights, path)
    assert site.precision() == "fp32"


def test_an_extracted_study_keeps_its_precision_and_two_are_never_mixed(site, native):
    assert site.command("extract", "--device", "cpu").code == 0
    exported = shutil.copytree(site.out / "small", site.folder / "exported")
    native(True)
    assert site.precision() == "fp32"
    shutil.rmtree(site.out / "cache")
    assert site.precision() == "fp32"

    assert "6 slides extracted, 0 from the cache" in site.command("extract", "--precision", "bf16").stdout
    native(False)
    assert site.precision() == "bf16"
    exact, rounded = (folder / "features/B/0.h5" for folder in (exported, site.out / "small"))
    assert (inspect_bag(exact).precision, inspect_bag(rounded).precision) == ("fp32", "bf16")
    assert 0 < np.abs(read_features(exact) - read_features(rounded)).max() < 0.05

    study = SimpleNamespace(training=SimpleNamespace(kind="features", scans=[SimpleNamespace(path=exact)]))
    encoder = find_encoder(str(site.encoder))
    training = of_training_features(encoder, study)
    assert with_precision(encoder, site.settings(), training).precision == "fp32"
    with pytest.raises(InputError, match="in bf16, and those of the training cohort were in fp32"):
        with_precision(encoder, site.settings(precision="bf16"), training)

    shutil.copyfile(rounded, exact)
    refused = command("--profile", site.profile, "--data", exported, out=site.folder / "other")
    assert refused.code == 2
    assert "It was computed in bf16, and most files in fp32." in refused.stderr
    flags = "--profile", site.profile, "--data", site.out / "small", "--precision", "fp32"
    assert "files were computed in bf16" in command(*flags, out=site.folder / "other").stderr


def test_a_locked_study_keeps_its_precision(site, native):
    assert site.command("lock").code == 0
    native(True)
    assert site.precision() == "fp32"

    shutil.rmtree(site.out)
    assert "the encoder small in bf16" in site.command("lock").stderr
    native(False)
    assert site.precision() == "bf16"
    results = site.command("run", "--precision", "fp32").results
    assert results.encoder.precision == "fp32"
    assert results.lock.differences == ("The locked precision was bf16, not fp32.",)


def test_controls_are_embedded_in_the_precision_of_their_validation(site, native):
    report = site.command("run", "--precision", "bf16").results
    assert report.encoder.precision == "bf16"
    shutil.rmtree(site.out / "cache")
    controls = site.folder / "controls"
    shutil.copytree(site.data / "slides/B", controls / "controls/B/2026-01-05")
    assert quality_control(site.settings(data=controls)).record.precision == "bf16"
    with pytest.raises(InputError, match=f"in fp32, and those of the validation {report.report_id} were in bf16"):
        quality_control(site.settings(data=controls, precision="fp32"))


def test_controls_follow_the_accepted_validation_and_not_a_later_run(site, tmp_path, monkeypatch):
    monkeypatch.setenv("VALIDATOR_KEY_PASSPHRASE", "generated")
    generate_key(tmp_path / "director", "Generated director")
    given = "--profile", site.profile, "--data", site.data, "--encoder", site.encoder, "--precision", "bf16"
    accepted = command(*given, out=site.out).folder
    decision = "--decision", "B=accept", "--comment", "Generated."
    assert command("approve", accepted, "--key", tmp_path / "director", *decision).code == 0
    assert site.command("run", "--precision", "fp32").results.verdict == "inconclusive"
    shutil.copytree(site.data / "slides/B", tmp_path / "controls/controls/B/2026-01-05")
    assert quality_control(site.settings(data=tmp_path / "controls")).record.precision == "bf16"


def test_a_short_verification_and_a_correction_keep_the_precision_of_their_report(site):
    report = site.command("run", "--precision", "bf16").results
    exact = site.command("run", "--precision", "fp32").results
    assert exact.numerical_floor < 1e-10 < report.numerical_floor < 1e-4
    correction = SimpleNamespace(report=report, path=site.folder / "shift.safetensors", of_features=True)
    assert of_corrections([correction]) == {"bf16": "the correction shift.safetensors"}

    (site.data / "study.yaml").write_text(f"verifies: {report.report_id}")
    assert read_inputs_to_verify(site.settings()).encoders[0].precision == "bf16"
    with pytest.raises(InputError, match=f"in fp32, and those of the validation {report.report_id} were in bf16"):
        read_inputs_to_verify(site.settings(precision="fp32"))
