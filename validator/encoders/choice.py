"""An encoder and its weights, settled before any work starts and small enough to send to a worker."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from validator.encoders.catalogue import built_in_entries, find_entry
from validator.encoders.encoder import Encoder
from validator.encoders.entry import POOLINGS, Entry
from validator.encoders.hub import configured_norm_eps, file_kind, listed_sha256
from validator.encoders.weights import find_weights
from validator.errors import InputError
from validator.results.site import EncoderRecord
from validator.runtime.files import sha256_file

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class EncoderChoice:
    entry: Entry
    weights_path: Path
    weights_sha256: str

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def slug(self) -> str:
        return self.entry.slug

    @property
    def width(self) -> int:
        return self.entry.width

    @property
    def fingerprint(self) -> str:
        return self.entry.fingerprint(self.weights_sha256)

    @property
    def published(self) -> bool | None:
        """Whether the hash is a published one; None where no hash is known for a file of this name."""
        files = self.entry.weights
        if any(item.sha256 == self.weights_sha256 for item in files):
            return True
        namesakes = [item for item in files if Path(item.file).name == self.weights_path.name]
        if any(item.sha256 for item in namesakes or files):
            return False
        listed = listed_sha256(self.entry, self.weights_path)
        return None if listed is None else listed == self.weights_sha256

    def precision_on(self, device: torch.device) -> str:
        """Reduced precision is what the authors use on a GPU. Where the hardware lacks it, fp32 stands in."""
        import torch

        wanted = self.entry.precision
        if device.type != "cuda" or (wanted == "bf16" and torch.cuda.get_device_capability(device) < (8, 0)):
            return "fp32"
        return wanted

    def record(self, precision: str) -> EncoderRecord:
        return EncoderRecord(
            name=self.name,
            architecture=str(self.entry.architecture),
            width=self.width,
            weights_sha256=self.weights_sha256,
            published_weights=self.published,
            preprocessing=str(self.entry.input),
            pooling=POOLINGS[self.entry.pooling],
            precision=precision,
            licence=self.entry.licence.name,
            restriction=self.entry.licence.restriction,
            fingerprint=self.fingerprint,
        )

    def load(self, device: torch.device) -> Encoder:
        # This may be hours later or on another machine, and the report must give the hash of what really ran.
        file_kind(self.weights_path)
        if sha256_file(self.weights_path) != self.weights_sha256:
            cause = "The file is not the one that was there when the run started."
            raise InputError(self.weights_path, cause, "Keep the same file at this path on every machine; run again.")
        return Encoder(self, device)


def find_encoder(name: str, weights: Path | None = None, *, base: Path = Path()) -> EncoderChoice:
    """Return the encoder that `name` stands for. The path of a YAML file may be relative to `base`."""
    entry = find_entry(name, base)
    path = find_weights(entry, weights).absolute()
    file_kind(path)
    if entry.keys.layout == "transformers" and (eps := configured_norm_eps(path)):
        entry = entry.model_copy(update={"architecture": entry.architecture.model_copy(update={"norm_eps": eps})})
    choice = EncoderChoice(entry, path, sha256_file(path))
    _refuse_another_models_file(choice)
    return choice


def _refuse_another_models_file(choice: EncoderChoice) -> None:
    """Some models share every shape (H-Optimus-0 and -1, RetCCL and ResNet-50), so only the hash can tell."""
    if choice.published:
        return
    for other in built_in_entries():
        if any(item.sha256 == choice.weights_sha256 for item in other.weights):
            cause = f"These are the published weights of {other.name}, not of {choice.name}."
            fix = f'Give the right file, or use --encoder {other.slug} ("extends: {other.slug}" in an encoder file).'
            raise InputError(choice.weights_path, cause, fix)
