import json

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save

from tests.encoders.mock_hub import mock_hub
from tests.encoders.published import FACTS, TINY, encoder_file
from validator.cli import invoke
from validator.encoders import find_encoder, find_entry
from validator.errors import InputError

CONTENT = save({"tensor": np.zeros(1)})
PINNED = find_entry("phikon").weights[0].revision


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path_factory):
    with mock_hub(monkeypatch, tmp_path_factory.mktemp("cache")) as server:
        yield server


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(CONTENT)
    return folder / names[0]


def serve_phikon(hub, revision=PINNED):
    hub.files[f"/owkin/phikon/resolve/{revision}/model.safetensors"] = CONTENT
    hub.files[f"/owkin/phikon/resolve/{revision}/config.json"] = b'{"layer_norm_eps": 1e-12}'


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("uni2-h", ["uni2-h/pytorch_model.bin", "uni/pytorch_model.bin"]),
        ("uni2-h", ["UNI2_h/Renamed.PTH", "UNI2_h/._Renamed.PTH"]),
        ("uni2-h", ["MahmoodLab/UNI2-h/pytorch_model.bin"]),
        ("uni2-h", ["MahmoodLab--UNI2-h/pytorch_model.bin"]),
        ("uni2-h", ["UNI2-h.bin", "uni.bin", "other.bin"]),
        ("uni2-h", ["pytorch_model.bin", "optimizer.pt"]),
        ("uni2-h", ["fine-tuned.pt", "virchow.pt"]),
        ("uni2-h", ["model.safetensors"]),
        ("retccl", ["best_ckpt.pth"]),
        ("virchow", ["Virchow/model.safetensors", "Virchow/pytorch_model.bin"]),
        ("conch-v1.5", ["TITAN/conch_v1_5_pytorch_model.bin", "TITAN/model.safetensors"]),
        ("timm:resnet10t.c3_in1k", ["resnet10t.c3_in1k/model.safetensors"]),
        ("timm:resnet10t.c3_in1k", ["timm-resnet10t.c3_in1k/model.safetensors"]),
        ("timm:resnet10t.c3_in1k", ["resnet10t/model.safetensors"]),
    ],
)
def test_folders_as_people_lay_them_out(tmp_path, hub, name, files):
    expected = put(tmp_path, *files)
    assert find_encoder(name, tmp_path).weights_path == expected
    assert hub.requests == []


@pytest.mark.parametrize(
    ("name", "neighbour"),
    [
        ("uni", "uni2-h/pytorch_model.bin"),
        ("uni", "phikon-v2.pt"),
        ("timm:resnet10t.c3_in1k", "resnet10t.other.pt"),
        ("resnet50-imagenet", "best_ckpt.pth"),
    ],
)
def test_a_neighbours_file_is_never_taken(tmp_path, name, neighbour):
    put(tmp_path, neighbour)
    with pytest.raises(InputError, match="not on this machine"):
        find_encoder(name, tmp_path)


@pytest.mark.parametrize("parent", FACTS)
def test_a_variant_finds_the_folder_that_was_downloaded_for_its_parent(tmp_path, parent):
    expected = put(tmp_path, f"{parent}/{find_entry(parent).weights[0].file}")
    assert find_encoder(encoder_file(tmp_path, extends=parent), tmp_path).weights_path == expected


def test_two_candidates_are_not_guessed_between(tmp_path):
    put(tmp_path, "uni/epoch-1.pt", "uni/epoch-2.pt")
    with pytest.raises(InputError, match=r"Any of epoch-1\.pt, epoch-2\.pt"):
        find_encoder("uni", tmp_path)


def test_weights_that_cannot_be_used_are_not_replaced_by_the_hubs(tmp_path, hub):
    serve_phikon(hub)
    with pytest.raises(InputError, match="no such file or folder"):
        find_encoder("phikon", tmp_path / "mistyped")
    put(tmp_path, "phikon/weights.zip")
    with pytest.raises(InputError, match="holds no weights file"):
        find_encoder("phikon", tmp_path)
    (tmp_path / "phikon/model.safetensors").symlink_to("../../blobs/left-behind")
    with pytest.raises(InputError, match="cannot be read"):
        find_encoder("phikon", tmp_path)
    assert hub.requests == []


def test_an_entry_finds_its_file_beside_itself(tmp_path):
    expected = put(tmp_path, "trained/last.pt")
    encoder_file(tmp_path, **TINY, weights=[{"file": "trained/last.pt"}])
    assert find_encoder("encoder.yaml", base=tmp_path).weights_path == expected
    expected.unlink()
    with pytest.raises(InputError, match=r"trained/last\.pt: There is no such file"):
        find_encoder("encoder.yaml", base=tmp_path)


@pytest.mark.parametrize("shared_store", [False, True])
def test_with_no_hash_in_the_entry_a_cached_file_is_held_to_the_hubs(hub, shared_store):
    hub.files["/timm/resnet50.tv_in1k/resolve/main/model.safetensors"] = CONTENT
    choice = find_encoder("resnet50-imagenet")
    if shared_store:  # as the client leaves a file that came through Xet, whose hash is not the SHA-256
        blob, stored = choice.weights_path.resolve(), f"../../blobs/ab/{'ab' * 32}"
        (blob.parent / stored).parent.mkdir(parents=True)
        blob.rename(blob.parent / stored)
        blob.symlink_to(stored)
    assert choice.published is True
    choice.weights_path.write_bytes(save({"tensor": np.ones(1)}))
    assert find_encoder("resnet50-imagenet").published is False


@pytest.mark.parametrize("revision", [PINNED, "main"])
def test_the_order_is_folder_then_cache_then_hub(tmp_path, hub, revision):
    serve_phikon(hub, revision)
    fetched = find_encoder("phikon", tmp_path)
    assert (fetched.weights_path.read_bytes(), fetched.entry.architecture.norm_eps) == (CONTENT, 1e-12)
    hub.requests.clear()
    assert find_encoder("phikon", tmp_path) == fetched
    own = put(tmp_path, "phikon/model.safetensors")
    assert find_encoder("phikon", tmp_path).weights_path == own
    assert hub.requests == []


def test_a_copied_cache_serves_as_the_folder(tmp_path, hub, monkeypatch):
    serve_phikon(hub, "main")
    fetched, cache = find_encoder("phikon"), constants.HF_HUB_CACHE
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    assert find_encoder("phikon", tmp_path / cache) == fetched


@pytest.mark.parametrize(
    "refusal", [(401, {"X-Error-Code": "GatedRepo"}), (403, {"X-Error-Code": "GatedRepo"}), (403, {})]
)
def test_a_gated_model_says_where_to_ask(hub, refusal):
    hub.refusal = refusal
    with pytest.raises(InputError, match="refuses access") as error:
        find_encoder("uni")
    assert error.value.fix.startswith(f"Ask for access at {hub.address}/MahmoodLab/UNI, then set HF_TOKEN")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("closed", "cannot be reached"),
        ("silent", "did not answer|timed out"),
        ("broken", r"cannot be reached \(HTTP 503\)"),
        ("offline", "HF_HUB_OFFLINE"),
        ("absent", "has no model.safetensors"),
    ],
)
def test_with_no_hub_the_message_says_which_file_to_put_where(tmp_path, hub, monkeypatch, fault, cause):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**9)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", fault == "offline")
    hub.refusal = (503, {}) if fault == "broken" else None
    if fault == "silent":
        hub.silent = True
        monkeypatch.setattr("validator.encoders.hub.PATIENCE_SECONDS", 0.3)
    if fault == "closed":
        hub.shutdown()
        hub.server_close()
    with pytest.raises(InputError, match=cause) as error:
        find_encoder("phikon", tmp_path)
    assert (
        f"Put model.safetensors from {hub.address}/owkin/phikon at {tmp_path}/phikon/model.safetensors"
        in error.value.fix
    )
    assert "with config.json beside it" in error.value.fix
    assert fault == "absent" or len(hub.requests) <= 1


def test_a_downloaded_folder_works_on_a_host_with_nothing_else(tmp_path, hub, monkeypatch, capsys):
    serve_phikon(hub)
    assert invoke(["encoders", "Phikon", "--download", str(tmp_path / "usb"), "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["encoders"][0]["published_weights"] is False
    assert "not the published one" in printed.err
    online = find_encoder("phikon")
    assert sorted(path.name for path in (tmp_path / "usb/phikon").iterdir() if not path.is_symlink()) == [
        "config.json",
        "model.safetensors",
    ]
    hub.files.clear()
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    assert find_encoder("phikon", (tmp_path / "usb").rename(tmp_path / "models")).fingerprint == online.fingerprint


def test_a_download_goes_on_past_a_model_that_fails(tmp_path, hub, capsys):
    serve_phikon(hub)
    assert invoke(["encoders", "uni", "phikon", "--download", str(tmp_path)]) == 2
    assert "MahmoodLab/UNI" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["phikon"]


def test_the_list_says_which_weights_are_here(tmp_path, hub, capsys):
    put(tmp_path, "virchow2/model.safetensors", "conch/pytorch_model.bin", "pytorch_model.bin")
    (tmp_path / "conch/pytorch_model.bin").write_text("version https://git-lfs.github.com/spec/v1")
    assert invoke(["encoders", "--json", "--weights", str(tmp_path)]) == 0
    rows = {row["name"]: row for row in json.loads(capsys.readouterr().out)["encoders"]}
    assert {name: row["width"] for name, row in rows.items()} == {name: facts.width for name, facts in FACTS.items()}
    assert [name for name, row in rows.items() if row["weights_here"]] == ["virchow2"]
    assert "Git LFS pointer" in rows["conch"]["problem"]
    assert invoke(["encoders", "--weights", str(tmp_path)]) == 0
    assert "virchow2 2560 CC BY-NC-ND 4.0 yes here" in " ".join(capsys.readouterr().out.split())
    assert hub.requests == []


@pytest.mark.parametrize("arguments", [["--download", "folder"], ["unii"], ["--weights", "no-such-folder"]])
def test_bad_usage_exits_2(arguments):
    assert invoke(["encoders", *arguments]) == 2


def test_a_download_whose_storage_does_not_answer_gives_up(tmp_path, hub, monkeypatch):
    hub.files["/owkin/phikon/resolve/main/config.json"], hub.storage_silent = b"{}", True
    monkeypatch.setattr("validator.encoders.hub.STALL_SECONDS", 0.5)
    with pytest.raises(InputError, match=r"(?s)sent nothing for 0\.5 seconds.*Put model\.safetensors from"):
        find_encoder("phikon", tmp_path)
