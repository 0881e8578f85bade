import pytest
import torch

from tests.heads.reference import ReferenceHead, as_clam_sb
from validator.errors import InputError
from validator.heads.abmil import SLICE_TILES
from validator.heads.score import Ensemble, load_head


@pytest.fixture
def head():
    torch.manual_seed(0)
    head = ReferenceHead(12, hidden=16, attention=8, classes=3)
    head.attention_score.weight.data *= 20  # far from uniform attention
    return head


def loaded(tmp_path, state):
    torch.save(state, tmp_path / "head.pt")
    return load_head(tmp_path / "head.pt")


def logits(head, bag):
    return head(bag).values


@pytest.mark.parametrize("tiles", [1, 7, 2 * SLICE_TILES + 5])
def test_slices_give_the_logits_and_gradient_of_the_whole_bag(tmp_path, head, tiles):
    own, bag = loaded(tmp_path, head.state_dict()), torch.randn(tiles, 12)
    torch.testing.assert_close(logits(own, bag), head(bag))
    (-logits(own, bag).log_softmax(0)[2]).backward()
    head.loss(bag, 2).backward()
    torch.testing.assert_close(*({name: part.grad for name, part in one.named_parameters()} for one in (own, head)))


def test_attention_is_the_weight_that_each_tile_has_in_the_logits(tmp_path, head):
    bag = torch.randn(SLICE_TILES + 5, 12)
    found = loaded(tmp_path, head.state_dict())(bag)
    torch.testing.assert_close(head.classifier(found.attention @ head.embed(bag).relu()), found.values)


def test_dropout_drops_its_share_and_keeps_the_mean(tmp_path, head):
    own, seen = loaded(tmp_path, head.state_dict() | {"embed.bias": torch.ones(16)}), []
    own.attention_tanh.register_forward_pre_hook(lambda layer, inputs: seen.extend(inputs))
    own.pool(torch.zeros(4000, 12), 0.25, torch.Generator().manual_seed(0))
    assert seen[0].unique().tolist() == pytest.approx([0, 4 / 3])
    assert seen[0].mean(0).tolist() == pytest.approx([1] * 16, abs=0.04)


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
    outputs = logits(loaded(tmp_path, head.state_dict()), bag).detach().numpy()[None, None]
    assert Ensemble([], (0, 1)).probabilities(outputs)[0, 0, 1] == pytest.approx(head(bag).sigmoid().item())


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
        load_head(tmp_path / name)
