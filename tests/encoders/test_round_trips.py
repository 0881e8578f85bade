"""Each encoder, shrunk, through a checkpoint in its publisher's layout, against the publisher's way of running it."""

import re

import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

from tests.encoders.published import CPU, FACTS, SWIGLU, authors_input, loaded, scrambled, tiles
from validator.encoders import find_encoder

SMALL = {"embed_dim": 96, "depth": 2}
VIRCHOW = {"mlp_ratio": 5.3375, "global_pool": "", **SWIGLU}
# Name: timm model, the publisher's arguments, and the first token of the patch mean.
FLAT = {
    "uni": ("vit_large_patch16_224", {"init_values": 1e-5, "dynamic_img_size": True}, None),
    "uni2-h": (
        "vit_giant_patch14_224",
        {"num_heads": 24, "mlp_ratio": 5.33334, "no_embed_class": True, "reg_tokens": 8, **SWIGLU},
        None,
    ),
    "virchow": ("vit_huge_patch14_224", VIRCHOW, 1),
    "virchow2": ("vit_huge_patch14_224", VIRCHOW | {"reg_tokens": 4}, 5),
    "h-optimus-0": ("vit_giant_patch14_reg4_dinov2", {"img_size": 224}, None),
    "h-optimus-1": ("vit_giant_patch14_reg4_dinov2", {"img_size": 224}, None),
    "h0-mini": ("vit_base_patch14_reg4_dinov2", {"img_size": 224, "mlp_ratio": 5.33334, **SWIGLU}, None),
    "prov-gigapath": ("vit_giant_patch14_dinov2", {"img_size": 224, "patch_size": 16}, None),
}


def batch_for(name):
    """Return tiles, and the publisher's input from them."""
    batch = tiles()
    return batch, authors_input(batch, FACTS[name])


def assert_same(actual, expected):
    assert (expected[0] - expected[1]).abs().max() > 0.01
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def prefixed(prefix, tensors):
    return {prefix + name: tensor for name, tensor in tensors.items()}


@pytest.mark.parametrize("name", FLAT)
def test_flat_timm_checkpoints(tmp_path, name):
    architecture, arguments, first_patch = FLAT[name]
    model = scrambled(timm.create_model(architecture, num_classes=0, **arguments, **SMALL))
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    batch, images = batch_for(name)
    expected = model(images)
    if first_patch:
        expected = torch.cat([expected[:, 0], expected[:, first_patch:].mean(1)], dim=-1)
    encoder = loaded(tmp_path, tmp_path, extends=name, architecture=SMALL, width=expected.shape[1])
    assert_same(encoder(batch), expected)


def test_patch_mean_leaves_out_class_token_and_registers(tmp_path):
    model = scrambled(timm.create_model("vit_huge_patch14_224", num_classes=0, reg_tokens=4, **VIRCHOW, **SMALL))
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    batch, images = batch_for("virchow2")
    encoder = loaded(tmp_path, tmp_path, extends="virchow2", architecture=SMALL, pooling="patch-mean", width=96)
    assert_same(encoder(batch), model(images)[:, -256:].mean(1))


def test_openmidnight_in_the_names_of_the_dinov2_repository(tmp_path):
    """There the class token has a position of its own, which is added before the registers are put in."""
    model = scrambled(timm.create_model("vit_giant_patch14_reg4_dinov2", num_classes=0, img_size=224, **SMALL))
    tensors = {
        name.replace("mlp.fc1", "mlp.w12").replace("mlp.fc2", "mlp.w3").replace("reg_token", "register_tokens"): tensor
        for name, tensor in model.state_dict().items()
    }
    own_position = torch.linspace(-1, 1, 96).view(1, 1, 96)
    tensors["pos_embed"] = torch.cat([own_position, tensors["pos_embed"]], dim=1)
    tensors["cls_token"] = tensors["cls_token"] - own_position
    torch.save(tensors | {"mask_token": torch.zeros(1, 96)}, tmp_path / "teacher_checkpoint_load.pt")
    batch, images = batch_for("openmidnight")
    assert_same(loaded(tmp_path, tmp_path, extends="openmidnight", architecture=SMALL, width=96)(batch), model(images))


def random_tensors(shapes):
    generator = torch.Generator().manual_seed(1)
    return {
        name: torch.randn(shape, generator=generator) * (0.1 if len(shape) > 1 else 1) for name, shape in shapes.items()
    }


def normed(values, tensors, name):
    return functional.layer_norm(values, values.shape[-1:], tensors[f"{name}.weight"], tensors[f"{name}.bias"], 1e-5)


def attended(query, keys, values):
    """One query (width,) over (n, tokens, width), head by head."""
    heads = zip(query.chunk(8, -1), keys.chunk(8, -1), values.chunk(8, -1), strict=True)
    return torch.cat([(torch.softmax(k @ q / len(q) ** 0.5, dim=1)[..., None] * v).sum(1) for q, k, v in heads], dim=-1)


def conch_norms(width):
    sizes = {"attn_pool_contrast.ln_q": width, "attn_pool_contrast.ln_k": 96, "ln_contrast": width}
    return {f"{name}.{part}": (size,) for name, size in sizes.items() for part in ("weight", "bias")}


@pytest.mark.parametrize("stored_px", [448, 224])
def test_conch(tmp_path, stored_px):
    trunk = scrambled(timm.create_model("vit_base_patch16_224", num_classes=0, img_size=stored_px, **SMALL))
    shapes = {
        "query": (1, 512),
        "attn.q_proj_weight": (512, 512),
        "attn.k_proj_weight": (512, 96),
        "attn.v_proj_weight": (512, 96),
        "attn.in_proj_bias": (1536,),
        "attn.out_proj.weight": (512, 512),
        "attn.out_proj.bias": (512,),
    }
    pooler = random_tensors(prefixed("attn_pool_contrast.", shapes) | conch_norms(512))
    visual = prefixed("trunk.", trunk.state_dict()) | pooler
    unused = ["logit_scale", "text.cls_emb", "text_decoder.ln_final.bias", "visual.proj_contrast"]
    unused += ["visual.attn_pool_caption.query", "visual.ln_caption.bias"]
    whole = prefixed("visual.", visual) | dict.fromkeys(unused, torch.zeros(1))
    torch.save({"state_dict": prefixed("module.", whole), "epoch": 3}, tmp_path / "pytorch_model.bin")

    batch, images = batch_for("conch")
    grid = trunk.pos_embed[:, 1:].reshape(1, stored_px // 16, -1, 96).permute(0, 3, 1, 2)
    tokens = tokens_with_positions(trunk, images, functional.interpolate(grid, (28, 28), mode="bilinear"))
    own = {name.removeprefix("attn_pool_contrast."): tensor for name, tensor in pooler.items()}
    context, biases = normed(tokens, own, "ln_k"), own["attn.in_proj_bias"].chunk(3)
    mixed = attended(
        functional.linear(normed(own["query"][0], own, "ln_q"), own["attn.q_proj_weight"], biases[0]),
        functional.linear(context, own["attn.k_proj_weight"], biases[1]),
        functional.linear(context, own["attn.v_proj_weight"], biases[2]),
    )
    expected = normed(mixed @ own["attn.out_proj.weight"].T + own["attn.out_proj.bias"], own, "ln_contrast")
    assert_same(loaded(tmp_path, tmp_path, extends="conch", architecture=SMALL)(batch), expected)


def tokens_with_positions(trunk, images, grid):
    patches = (trunk.patch_embed.proj(images) + grid).flatten(2).transpose(1, 2)
    first = (trunk.cls_token + trunk.pos_embed[:, :1]).expand(len(images), -1, -1)
    return trunk.norm(trunk.blocks(torch.cat([first, patches], dim=1)))


def test_conch_v1_5(tmp_path):
    trunk = scrambled(timm.create_model("vit_large_patch16_224", num_classes=0, init_values=1.0, **SMALL))
    shapes = {"query": (1, 768), "to_q.weight": (768, 768), "to_kv.weight": (1536, 96), "to_out.weight": (768, 768)}
    pooler = random_tensors(prefixed("attn_pool_contrast.", shapes) | conch_norms(768))
    torch.save(prefixed("trunk.", trunk.state_dict()) | pooler, tmp_path / "pytorch_model_vision.bin")

    batch, images = batch_for("conch-v1.5")
    grid = trunk.pos_embed[:, 1:].reshape(1, 14, 14, 96).permute(0, 3, 1, 2)
    tokens = tokens_with_positions(trunk, images, functional.interpolate(grid, scale_factor=28.1 / 14, mode="bicubic"))
    own = {name.removeprefix("attn_pool_contrast."): tensor for name, tensor in pooler.items()}
    both = normed(tokens, own, "ln_k") @ own["to_kv.weight"].T
    mixed = attended(own["to_q.weight"] @ normed(own["query"][0], own, "ln_q"), both[..., :768], both[..., 768:])
    expected = normed(mixed @ own["to_out.weight"].T, own, "ln_contrast")
    assert_same(loaded(tmp_path, tmp_path, extends="conch-v1.5", architecture=SMALL)(batch), expected)


@pytest.mark.parametrize("file", ["ctranspath.pth", "model.safetensors"])
def test_ctranspath_from_its_authors_and_from_the_mirror(tmp_path, file):
    model = timm.create_model("swin_tiny_patch4_window7_224", num_classes=0, embed_dim=24)
    first, second = nn.Conv2d(3, 3, 3, 2, 1, bias=False), nn.Conv2d(3, 6, 3, 2, 1, bias=False)
    stem = [first, nn.BatchNorm2d(3), nn.ReLU(), second, nn.BatchNorm2d(6), nn.ReLU(), nn.Conv2d(6, 24, 1)]
    model.patch_embed.proj = nn.Sequential(*stem)
    tensors = scrambled(model).state_dict()
    if file == "ctranspath.pth":
        earlier = {f"layers.{stage}.downsample": f"layers.{stage - 1}.downsample" for stage in (1, 2, 3)}
        old = {
            re.sub(r"layers\.\d\.downsample", lambda found: earlier[found[0]], name): tensors[name] for name in tensors
        }
        tables = ["layers.0.blocks.1.attn_mask", "layers.0.blocks.0.attn.relative_position_index"]
        torch.save({"model": old | dict.fromkeys(tables, torch.zeros(1))}, tmp_path / file)
    else:
        save_file(tensors, tmp_path / file)
    batch, images = batch_for("ctranspath")
    encoder = loaded(tmp_path, tmp_path, extends="ctranspath", architecture={"embed_dim": 24}, width=192)
    assert_same(encoder(batch), model(images))


@pytest.fixture(scope="module")
def resnet():
    return scrambled(torchvision.models.resnet50())


def test_retccl_against_torchvision(tmp_path, resnet):
    tensors = {name: tensor for name, tensor in resnet.state_dict().items() if not name.startswith("fc.")}
    torch.save(tensors, tmp_path / "best_ckpt.pth")
    batch, images = batch_for("retccl")
    expected = nn.Sequential(*list(resnet.children())[:-1])(images).flatten(1)
    assert_same(find_encoder("retccl", tmp_path).load(CPU)(batch), expected)


def test_resnet50_stops_after_its_third_stage(tmp_path, resnet):
    """torchvision's own file is in torch's first format, and has no counts of training steps."""
    tensors = {name: tensor for name, tensor in resnet.state_dict().items() if "num_batches" not in name}
    torch.save(tensors, tmp_path / "resnet50.pth", _use_new_zipfile_serialization=False)
    batch, images = batch_for("resnet50-imagenet")
    expected = nn.Sequential(*list(resnet.children())[:7])(images).mean((2, 3))
    assert_same(find_encoder("resnet50-imagenet", tmp_path).load(CPU)(batch), expected)
