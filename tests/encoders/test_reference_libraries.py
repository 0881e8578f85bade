"""Real weights, and full-width stand-ins, against the libraries that their publishers use."""

import pickle
from pathlib import Path

import pytest
import timm
import torch
import transformers
from safetensors.torch import save_file

from tests.encoders.published import CPU, FACTS, HALF, authors_input, loaded, pillow_images, scrambled, tiles
from validator.encoders import find_encoder, find_entry
from validator.encoders.checkpoint import load_network

EXAMPLE = Path(__file__).parents[2] / "examples" / "dinov2-small-encoder.yaml"


@torch.no_grad()
def test_the_example_reproduces_dinov2_small():
    choice, batch = find_encoder(str(EXAMPLE)), tiles()
    processor = transformers.AutoImageProcessor.from_pretrained("facebook/dinov2-small")
    model = transformers.Dinov2Model.from_pretrained(choice.weights_path.parent).eval()
    expected = model(**processor(pillow_images(batch), return_tensors="pt")).pooler_output
    torch.testing.assert_close(choice.load(CPU)(batch), expected, atol=1e-4, rtol=0)
    assert choice.published is True


@torch.no_grad()
def test_the_entry_of_phikon_reproduces_googles_vit(tmp_path):
    weights = [{"hub": "google/vit-base-patch16-224", "file": "model.safetensors"}]
    encoder = loaded(tmp_path, None, extends="phikon", weights=weights, input={"mean": HALF[0], "std": HALF[1]})
    batch = tiles(1, 224)
    model = transformers.ViTModel.from_pretrained(encoder.choice.weights_path.parent, add_pooling_layer=False).eval()
    expected = model(authors_input(batch, FACTS["phikon"]._replace(statistics=HALF))).last_hidden_state[:, 0]
    torch.testing.assert_close(encoder(batch), expected, atol=1e-4, rtol=0)
    assert "norm_eps 1e-12" in encoder.record().architecture


REGISTERS = {"num_register_tokens": 4, "use_swiglu_ffn": True, "patch_size": 14}
CONFIGURATIONS = {
    "phikon": ("vit", 768, 12, {"layer_norm_eps": 1e-3}),  # far from the default, to show that the file is read
    "phikon-v2": ("dinov2", 1024, 16, {"patch_size": 16}),
    "midnight-12k": ("dinov2", 1536, 24, {"patch_size": 14, "use_swiglu_ffn": True, "image_size": 518}),
    "hibou-b": ("dinov2_with_registers", 768, 12, REGISTERS | {"image_size": 518}),
    "hibou-l": ("dinov2_with_registers", 1024, 16, REGISTERS),
}


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_one_block_as_transformers_saves_it(tmp_path, name):
    kind, width, heads, others = CONFIGURATIONS[name]
    sizes = {"hidden_size": width, "num_attention_heads": heads, "num_hidden_layers": 1, "image_size": 224}
    with torch.device("meta"):
        model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes | others))
    scrambled(model.to_empty(device=CPU)).save_pretrained(tmp_path)
    batch = tiles(1, 224)
    tokens = model(authors_input(batch, FACTS[name])).last_hidden_state
    expected = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], dim=1) if name == "midnight-12k" else tokens[:, 0]
    encoder = loaded(tmp_path, tmp_path, extends=name, architecture={"depth": 1})
    torch.testing.assert_close(encoder(batch), expected, atol=1e-4, rtol=0)


def timm_features(model, batch):
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return model.eval()(torch.stack([transform(image) for image in pillow_images(batch)])).detach()


def test_a_timm_model_gives_what_timm_gives():
    choice = pickle.loads(pickle.dumps(find_encoder("timm:ResNet18")))
    encoder, model = choice.load(CPU), timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0)
    assert (choice.name, choice.slug, choice.width) == ("timm:resnet18.a1_in1k", "timm-resnet18.a1-in1k", 512)
    torch.testing.assert_close(encoder(tiles()), timm_features(model, tiles()), atol=1e-4, rtol=0)
    record = encoder.record()
    assert record.preprocessing.startswith("Resize to 235 px (bicubic), centre crop to 224 px")
    assert (record.precision, record.published_weights, record.licence) == ("fp32", True, "apache-2.0")


@pytest.mark.parametrize(
    "name",
    ["test_vit.r160_in1k", "test_convnext.r160_in1k", "mobilenetv3_small_050.lamb_in1k"],
)
def test_other_timm_families_from_a_file_with_a_classifier(tmp_path, name):
    model = scrambled(timm.create_model(name))
    save_file(model.state_dict(), tmp_path / "fine-tuned.safetensors")
    model.reset_classifier(0)
    choice = find_encoder(f"timm:{name}", tmp_path)
    batch = tiles(2, choice.entry.input.resize)
    torch.testing.assert_close(choice.load(CPU)(batch), timm_features(model, batch), atol=1e-4, rtol=1e-4)


def test_a_timm_classifier_of_several_layers_is_left_out_whole(tmp_path):
    """With random weights this network amplifies rounding, so it is compared in double precision."""
    model = scrambled(timm.create_model("efficientvit_m0.r224_in1k"))
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    model.reset_classifier(0)
    network = load_network(find_entry("timm:efficientvit_m0"), tmp_path / "model.safetensors")
    images = tiles(1, 224).double() / 255
    torch.testing.assert_close(network.double()(images), model.double().eval()(images), atol=1e-9, rtol=0)


@pytest.mark.parametrize(("tag", "restricted"), [("a1_in1k", False), ("fb_swsl_ig1b_ft_in1k", True)])
def test_a_timm_licence_that_forbids_commercial_use_is_pointed_out(tag, restricted):
    assert bool(find_entry(f"timm:resnet18.{tag}").licence.restriction) == restricted


def test_a_timm_file_with_older_names(tmp_path):
    model = scrambled(timm.create_model("convnext_atto.d2_in1k"))
    old = {name.replace("stem.", "downsample_layers.0."): tensor for name, tensor in model.state_dict().items()}
    old = {name.replace("head.norm.", "norm.").replace("head.fc.", "head."): tensor for name, tensor in old.items()}
    torch.save(old, tmp_path / "old.pth")
    model.reset_classifier(0)
    choice = find_encoder("timm:convnext_atto.d2_in1k", tmp_path)
    batch = tiles(1, choice.entry.input.resize)
    torch.testing.assert_close(choice.load(CPU)(batch), timm_features(model, batch), atol=1e-4, rtol=1e-4)
