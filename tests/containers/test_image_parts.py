"""The parts of the image that can be tried without building it. `make image-test` tries the whole."""

import json
import os
import re
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import click
import pytest

from containers import entrypoint, sbom, split_lock
from validator.cli import options
from validator.cli.app import app

CHECKOUT = Path(__file__).parents[2]


def names(lines):
    return [line.partition("==")[0] for line in lines]


def test_the_layers_hold_every_locked_requirement_once_with_its_hashes():
    parts, lock = split_lock.parts(CHECKOUT), (CHECKOUT / "requirements.lock").read_text()
    installed = parts["torch.txt"] + parts["others.txt"]
    assert sorted(names(installed)) == sorted(re.findall(r"^([\w.-]+)==", lock, re.MULTILINE))
    assert "".join(installed).count("--hash=") == lock.count("--hash=")
    assert all("--hash=" in line for line in installed + parts["build.txt"])
    assert parts["torch-release.txt"] == [
        f"{name}=={version(name).partition('+')[0]}" for name in ("torch", "torchvision")
    ]
    assert not [name for name in names(parts["others.txt"]) if re.search("nvidia|cuda|torch|triton", name)]
    assert "hatchling" in names(parts["build.txt"])


@pytest.mark.skipif(not shutil.which("dpkg-query"), reason="needs a Debian system")
def test_the_bill_of_materials_names_python_and_debian_packages():
    bill = json.loads(json.dumps(sbom.bill()))
    addresses = [component["purl"] for component in bill["components"] if "purl" in component]
    assert (bill["bomFormat"], bill["metadata"]["component"]["name"]) == ("CycloneDX", "pfm-validator")
    assert f"pkg:pypi/timm@{version('timm')}" in addresses
    assert any(re.match(r"pkg:deb/\w+/libc6@", address) for address in addresses)
    assert len(set(addresses)) == len(addresses)


def test_scratch_goes_to_the_first_folder_that_can_be_written(tmp_path):
    assert entrypoint.scratch_parent([str(tmp_path / "absent"), str(tmp_path), "."]) == str(tmp_path)
    assert entrypoint.scratch_parent([str(tmp_path / "absent")]) is None


def test_a_user_with_no_home_gets_one_and_a_users_settings_stay(tmp_path):
    scratch = tmp_path / "scratch"
    bare = entrypoint.environment(scratch, {"HOME": str(tmp_path / "absent")})
    assert (bare["HOME"], bare["USER"]) == (str(scratch), "validator")
    own = {"HOME": str(tmp_path), "USER": "operator"}
    assert entrypoint.environment(scratch, own) == {"TMPDIR": str(scratch)}


@pytest.mark.parametrize("working", [["docker", "buildah"], ["podman", "buildah"], ["buildah"], []])
def test_the_first_engine_that_works_is_chosen(tmp_path, working):
    for engine in ("docker", "podman", "buildah"):
        (tmp_path / engine).write_text(f"#!/bin/sh\nexit {int(engine not in working)}\n")
        (tmp_path / engine).chmod(0o755)
    chosen = subprocess.run(
        ["bash", "-c", 'source containers/engine.sh; echo "$ENGINE"'],
        cwd=CHECKOUT,
        env={"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert (chosen.returncode, chosen.stdout.split()) == (0 if working else 2, working[:1])


@pytest.fixture
def shell(tmp_path):
    """Run lines in a copy of the checkout, and return what a stand-in for `docker` was asked."""
    shutil.copytree(CHECKOUT / "containers", tmp_path / "containers")
    for folder in ("validator", "bin", "SITE"):
        (tmp_path / folder).mkdir()
    for name in ("Makefile", "validator/version.py"):
        shutil.copyfile(CHECKOUT / name, tmp_path / name)
    for name, body in {"docker": f'echo "$@" >> {tmp_path}/asked', "python3": ""}.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / "bin" / name).chmod(0o755)

    def run(lines):
        (tmp_path / "asked").write_text("")
        path = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
        subprocess.run(["bash", "-ec", lines], cwd=tmp_path, env=path, check=True, capture_output=True, text=True)
        return (tmp_path / "asked").read_text().splitlines()

    return run


def test_the_readme_s_lines_and_the_hint_mount_folders_that_exist_and_fetch_the_weights_first(shell, tmp_path):
    typed = re.search(r"```sh\n(make image.*?)```", (CHECKOUT / "README.md").read_text(), re.DOTALL)[1]
    hint = re.search(r"docker run.*?--profile \S+", options.MOUNTS, re.DOTALL)[0]
    runs = [line.split(" validator ") for line in shell(typed + hint) if " -v " in line]
    for flags, arguments in runs:
        for source in map(Path, re.findall(r"-v ([^:]+):", flags)):
            assert source.is_absolute()
            assert source.is_dir()
        name, *words = ("run " * arguments.startswith("-") + arguments).split()
        app.get_command(click.Context(app), name).make_context(name, words)
    fetch, study = runs[0], runs[-2]
    assert f"-e HF_TOKEN -v {tmp_path}/WEIGHTS:/models" in fetch[0]
    assert f"-v {tmp_path}/WEIGHTS:/models:ro" in study[0]
    assert f"--encoder {re.fullmatch('encoders (.+) --download /models', fetch[1])[1]} " in study[1]


def test_cuda_chooses_the_index_of_torch(shell):
    assert re.search(r"TORCH_INDEX=\S+/cu126 --build-arg CUDA=12 ", "".join(shell("make image CUDA=12")))
    assert "TORCH_INDEX=mirror " in "".join(shell("make image CUDA=12 TORCH_INDEX=mirror"))
    assert "TORCH_INDEX" not in "".join(shell("make image"))
    with pytest.raises(subprocess.CalledProcessError) as refused:
        shell("make image CUDA=11")
    assert "CUDA=12 for an older driver" in refused.value.stderr
