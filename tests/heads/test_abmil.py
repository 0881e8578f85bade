import pytest
import safetensors.torch
import torch

from tests.heads.reference import ReferenceHead, as_clam_sb
from validator.errors import InputError
from validator.heads import abmil as network
from validator.heads.abmil import Weights, cross_entropy_gradient, load_weights, logits, save_weights


@pytest.fixture
def head():
    torch.manual_seed(0)
    head = ReferenceHead(12, hidden=16, attention=8, classes=3)
    head.attention_score.weight.data *= 20  # far from uniform attention
    return head


def loaded(tmp_path, state):
    torch.save(state, tmp_path / "head.pt")
    return load_weights(tmp_path / "head.pt")


@pytest.mark.parametrize("tiles", [1, 7, 1300])
def test_logits_equal_those_of_plain_modules(tmp_path, head, tiles):
    bag = torch.randn(tiles, 12)
    torch.testing.assert_close(logits(loaded(tmp_path, head.state_dict()), bag), head(bag))


@pytest.mark.parametrize("tiles", [1, 7, 1300])
@pytest.mark.parametrize("dropout", [0, 0.25])
def test_the_gradient_equals_autograd_s(tmp_path, head, monkeypatch, tiles, dropout):
    weights, bag, masks = loaded(tmp_path, head.state_dict()), torch.randn(tiles, 12), []
    draw = network._keep_mask
    monkeypatch.setattr(network, "_keep_mask", lambda *arguments: masks.append(draw(*arguments)) or masks[-1])
    gradient = Weights(weights.shape, torch.full_like(weights.flat, torch.nan))
    cross_entropy_gradient(weights, bag, 2, dropout, torch.Generator().manual_seed(1), gradient)

    if dropout:
        head.dropout.forward = lambda hidden: hidden * torch.cat(masks) / 0.75
    head.loss(bag, 2).backward()
    expected = loaded(tmp_path, {name: parameter.grad for name, parameter in head.named_parameters()})
    torch.testing.assert_close(gradient.flat, expected.flat, atol=1e-6, rtol=1e-4)


def test_dropout_drops_its_share_at_every_position():
    mask = network._keep_mask(torch.empty(20_000, 16), 64, torch.Generator().manual_seed(0))
    assert mask.float().mean(0).tolist() == pytest.approx([0.75] * 16, abs=0.012)


def test_a_saved_head_loads_into_plain_modules(tmp_path, head):
    save_weights(loaded(tmp_path, head.state_dict()), tmp_path / "saved.safetensors")
    other, bag = ReferenceHead(12, 16, 8, 3), torch.randn(9, 12)
    other.load_state_dict(safetensors.torch.load_file(tmp_path / "saved.safetensors"))
    torch.testing.assert_close(other(bag), head(bag))


@pytest.mark.parametrize("dropout", [True, False])
@pytest.mark.parametrize("parallel", [True, False])
def test_a_clam_sb_checkpoint_scores_as_its_model_does(tmp_path, head, dropout, parallel):
    state = as_clam_sb(head, dropout)
    if parallel:
        state = {key.replace("attention_net.", "attention_net.module."): value for key, value in state.items()}
    bag = torch.randn(9, 12)
    torch.testing.assert_close(logits(loaded(tmp_path, state), bag), head(bag))


def test_one_output_is_read_as_a_sigmoid(tmp_path):
    head, bag = ReferenceHead(12, 16, 8, classes=1), torch.randn(9, 12)
    torch.testing.assert_close(logits(loaded(tmp_path, head.state_dict()), bag).softmax(0)[1:], head(bag).sigmoid())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("embed.bias"), 'no "embed.bias"'),
        (lambda state: state.update({"norm.weight": torch.ones(3)}), '"norm.weight" has no place'),
        (lambda state: state.update({"attention_score.weight": torch.ones(2, 8)}), 'shape of "attention_score"'),
        (lambda state: state["embed.bias"].fill_(torch.nan), "NaN"),
        (lambda state: state.update(model=ReferenceHead(2, 2, 2)), "holds Python objects"),
    ],
)
def test_another_architecture_is_refused_by_name(tmp_path, head, change, message):
    state = head.state_dict()
    change(state)
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, state)


@pytest.mark.parametrize("name", ["head.pt", "head.safetensors"])
@pytest.mark.parametrize(
    "content", [b"", b"hello world", b"version https://git-lfs.github.com/spec/v1\n", b"PK\x03\x04"]
)
def test_a_damaged_file_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        load_weights(tmp_path / name)
