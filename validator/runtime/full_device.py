"""A device that has run out of memory: how extraction, training and scoring all tell it, and what they say."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from validator.errors import InputError

# Only torch's own allocator raises OutOfMemoryError. These are the words of CUDA, cuBLAS and cuDNN.
_NO_MEMORY = re.compile(r"out of memory|ALLOC(ATION)?_FAILED|unable to find an engine")


def is_full(error: Exception) -> bool:
    import torch

    return isinstance(error, torch.OutOfMemoryError) or bool(_NO_MEMORY.search(str(error)))


def no_room(device: object, what: str) -> InputError:
    fix = "Stop what else uses it, run fewer encoders at once, or choose another with --device. Finished work is kept."
    return InputError(f"--device {device}", f"There is not enough memory on it for {what}.", fix)


@contextmanager
def needing_room(device: object, what: str) -> Iterator[None]:
    """Turn a full device into an error for the operator. Any other fault passes through."""
    try:
        yield
    except RuntimeError as error:
        if is_full(error):
            raise no_room(device, what) from None
        raise
