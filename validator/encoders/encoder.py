"""A loaded encoder on its device."""

from __future__ import annotations

from typing import TYPE_CHECKING

from validator.errors import InputError
from validator.results.site import EncoderRecord

if TYPE_CHECKING:
    import torch

    from validator.encoders.choice import EncoderChoice


class Encoder:
    def __init__(self, choice: EncoderChoice, device: torch.device) -> None:
        import torch

        from validator.encoders.layouts import load_network
        from validator.encoders.preprocessing import Preprocessing

        entry = choice.entry
        self.choice = choice
        self.width = entry.width
        self.device = torch.device(device)
        self.precision = choice.precision_on(self.device)
        self._preprocessing = Preprocessing(entry.input).to(self.device)
        self._network = load_network(entry, choice.weights_path).to(self.device)
        for parameter in self._network.parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
        self._try_one_tile()

    def __call__(self, tiles: torch.Tensor) -> torch.Tensor:
        """Return float32 (n, width) for uint8 (n, 3, side, side) tiles on this encoder's device."""
        import torch

        reduced = {"fp16": torch.float16, "bf16": torch.bfloat16}.get(self.precision)
        with torch.inference_mode():
            images = self._preprocessing(tiles).contiguous(memory_format=torch.channels_last)
            with torch.autocast(self.device.type, dtype=reduced, enabled=reduced is not None):
                features = self._network(images).float()
            if not features.isfinite().all():
                cause = f"{self.choice.name} gave features that are not finite, computing in {self.precision}."
                fix = 'Check that these are the right weights; on a GPU, set "precision: fp32" in an encoder file.'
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
        except torch.OutOfMemoryError:
            raise
        except (AssertionError, IndexError, RuntimeError) as error:
            cause = f"{entry.architecture} cannot embed a tile of {entry.input.size} px on {self.device}: {error}"
            raise InputError(entry.name, cause, "Check input, architecture.img_size and pooling.") from None
        if shape != (entry.width,):
            cause = f"The entry says {entry.width}, but the features have the shape {shape}."
            raise InputError(f"{entry.name}, width", cause, "Correct the width or the pooling.")
