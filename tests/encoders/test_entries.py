import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.encoders.published import CLIP, FACTS, TINY, authors_input, encoder_file, tiles
from validator.encoders import built_in_entries, find_entry
from validator.encoders.entry import Input
from validator.encoders.network import Network
from validator.encoders.preprocessing import Preprocessing, resize_by_tensors
from validator.errors import InputError


def test_every_entry_has_its_facts():
    assert {entry.name for entry in built_in_entries()} == set(FACTS)


@pytest.mark.parametrize("name", FACTS)
def test_full_size_architecture_has_the_published_parameters_and_width(name):
    entry, facts = find_entry(name), FACTS[name]
    with torch.device("meta"):
        network = Network(entry).eval().requires_grad_(False)
    if facts.parameters:
        assert sum(parameter.numel() for parameter in network.parameters()) == facts.parameters
    if hasattr(network.trunk, "blocks"):
        network.trunk.blocks = network.trunk.blocks[:1]  # the others have the same shapes, and meta kernels are slow
    assert network(torch.empty(2, 3, facts.crop, facts.crop, device="meta")).shape == (2, facts.width)
    assert (entry.width, entry.precision) == (facts.width, facts.precision)
    assert bool(entry.licence.restriction) == facts.restricted


@pytest.mark.parametrize("name", FACTS)
def test_input_is_exactly_that_of_pillow_and_torchvision(name):
    batch = tiles(1, 256)
    assert Preprocessing(find_entry(name).input)(batch).equal(authors_input(batch, FACTS[name]))


@settings(max_examples=100)
@given(st.integers(8, 300), st.integers(24, 120), st.integers(0, 8), st.sampled_from(["bilinear", "bicubic"]))
def test_any_resize_and_crop_is_exactly_that_of_pillow_and_torchvision(side, resize, margin, interpolation):
    recipe = Input(resize=resize, crop=resize - margin, interpolation=interpolation, mean=CLIP[0], std=CLIP[1])
    facts = FACTS["conch"]._replace(resize=resize, crop=resize - margin, interpolation=interpolation)
    batch = torch.randint(256, (2, 3, side, side), dtype=torch.uint8, generator=torch.Generator().manual_seed(side))
    assert Preprocessing(recipe)(batch).equal(authors_input(batch, facts))
    as_on_a_gpu = resize_by_tensors(batch, resize, interpolation)
    assert Preprocessing(recipe)(as_on_a_gpu).equal(authors_input(batch, facts))


def test_preprocessing_stays_on_the_device_of_the_tiles():
    images = Preprocessing(find_entry("prov-gigapath").input).to("meta")(tiles(2, 300).to("meta"))
    assert (images.device.type, images.shape) == ("meta", (2, 3, 224, 224))


@pytest.mark.parametrize("typed", ["UNI2-h", "uni2_H", " Uni2 h "])
def test_case_and_underscores_do_not_matter(typed):
    assert find_entry(typed).name == "uni2-h"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("virchov2", "virchow2"),
        ("MahmoodLab/UNI", "uni"),
        ("timm:resnet18.a1_in1", "resnet18.a1_in1k"),
    ],
)
def test_a_near_miss_gets_a_suggestion(typed, meant):
    with pytest.raises(InputError, match=f'Did you mean "{meant}"'):
        find_entry(typed)


def test_a_file_changes_one_thing_of_a_listed_encoder(tmp_path):
    entry = find_entry(
        encoder_file(tmp_path, extends="Virchow2", pooling="cls", width=1280, input={"resize": 256, "crop": 224})
    )
    parent = find_entry("virchow2")
    assert (entry.pooling, entry.input.resize, entry.input.interpolation) == ("cls", 256, "bicubic")
    assert (entry.architecture, entry.weights, entry.licence) == (parent.architecture, parent.weights, parent.licence)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "UNI"}, "built-in"),
        ({"name": "timm:resnet18"}, "built-in"),
        ({"name": "../elsewhere"}, "name"),
        ({"poling": "cls"}, 'Did you mean "pooling"'),
        ({"format": 2}, "format"),
        ({"extends": "unii"}, 'Did you mean "uni"'),
        ({"architecture": {"timm": "hf-hub:someone/model"}}, "architecture.timm"),
        ({"architecture": {"timm": "resnet18", "act_layer": "torch.nn.SiLU"}}, "not a known key"),
        ({"input": TINY["input"] | {"crop": 64}}, "larger"),
        ({"input": TINY["input"] | {"mean": [124, 116, 104]}}, "input.mean"),
    ],
)
def test_a_faulty_file_is_refused_by_its_key(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        find_entry(encoder_file(tmp_path, **TINY | change))


def test_the_fingerprint_follows_what_decides_the_features(tmp_path):
    def fingerprint(weights="0", **change):
        return find_entry(encoder_file(tmp_path, **TINY | change)).fingerprint(weights)

    changed = [
        fingerprint("1"),
        fingerprint(pooling="patch-mean"),
        fingerprint(keys={"unwrap": "student"}),
        fingerprint(input=TINY["input"] | {"interpolation": "bicubic"}),
        fingerprint(architecture=TINY["architecture"] | {"num_heads": 2}),
    ]
    assert len({fingerprint(), *changed}) == 6
    assert fingerprint(name="other", precision="fp16", licence={"name": "MIT"}) == fingerprint()


def test_the_fingerprint_is_that_of_earlier_releases():
    """Stored features and frozen heads carry it."""
    assert find_entry("uni").fingerprint("0" * 64) == "1263c132248f28fbcd7069ea5cb64dd01e146f9a6dcbaa9b1f8fe467b09daeeb"


def test_listing_encoders_does_not_import_torch():
    script = "import sys; from validator.cli import invoke; sys.exit(invoke(['encoders']) or 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
