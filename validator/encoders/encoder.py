"""An encoder: first chosen, with its weights, before any work starts, and then loaded on a device."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from validator.encoders.catalogue import built_in_entries, find_entry
from validator.encoders.entry import POOLINGS, Entry
from validator.encoders.hub import listed_sha256
from validator.encoders.weights import configured_norm_eps, file_kind, find_weights
from validator.errors import InputError
from validator.results.site import EncoderRecord
from validator.runtime.files import sha256_file
from validator.runtime.full_device import is_full

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class EncoderChoice:
    """Small enough to send to a worker, which loads it."""

    entry: Entry
    weights_path: Path
    weights_sha256: str
    precision: str | None = None  # None leaves it to the device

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
        """Unless one is set, a GPU takes the precision that the authors use, if it has it. Otherwise it is fp32."""
        import torch

        if self.precision:
            return self.precision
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


class Encoder:
    def __init__(self, choice: EncoderChoice, device: torch.device) -> None:
        import torch

        from validator.encoders.checkpoint import load_network
        from validator.encoders.preprocessing import Preprocessing

        entry = choice.entry
        self.choice = choice
        self.width = entry.width
        self.device = torch.device(device)
        self.precision = choice.precision_on(self.device)
        self._preprocessing = Preprocessing(entry.input).to(self.device)
        self._reduced = {"fp16": torch.float16, "bf16": torch.bfloat16}.get(self.precision)
        self._network = load_network(entry, choice.weights_path)
        for layer in self._network.modules():
            if self._reduced and type(layer) is torch.nn.Linear:
                layer.to(self._reduced)  # as autocast would for every batch
        self._network.to(self.device)
        for parameter in self._network.parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
        self._try_one_tile()

    def __call__(self, tiles: torch.Tensor) -> torch.Tensor:
        """Return float32 (n, width) for uint8 (n, 3, side, side) tiles on this encoder's device."""
        import torch

        with torch.inference_mode():
            images = self._preprocessing(tiles).contiguous(memory_format=torch.channels_last)
            with torch.autocast(self.device.type, dtype=self._reduced, enabled=self._reduced is not None):
                features = self._network(images).float()
            if not features.isfinite().all():
                cause = f"{self.choice.name} gave features that are not finite, computing in {self.precision}."
                fix = "Check that these are the right weights. Where half precision overflows, give --precision fp32."
                raise InputError(self.choice.weights_path, cause, fix)
        return features

    def record(self) -> EncoderRecord:
        return self.choice.record(self.precision)

    def _try_one_tile(self) -> None:
        """Find an entry that contradicts itself now, and not at the first slide."""
        import torch

        entry = self.choice.entry
        grey = torch.full((1, 3, entry.input.resize, entry.input.resize), 128, dtype=torch.uint8, device=self.device)
        try:
            shape = tuple(self(grey).shape[1:])
        except (AssertionError, IndexError, RuntimeError) as error:
            if is_full(error):
                raise
            cause = f"{entry.architecture} cannot embed a tile of {entry.input.size} px on {self.device}: {error}"
            raise InputError(entry.name, cause, "Check input, architecture.img_size and pooling.") from None
        if shape != (entry.width,):
            cause = f"The entry says {entry.width}, but the features have the shape {shape}."
            raise InputError(f"{entry.name}, width", cause, "Correct the width or the pooling.")
