"""The process that runs umap-learn: pickled (distances, seed) come on stdin, and pickled layouts go to stdout."""

import pickle
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

NEIGHBOURS = 15


def compile_on_first_call() -> None:
    """Stop numba from compiling at import every function that declares a signature.

    umap-learn and pynndescent declare minutes' worth, and a layout from given distances calls almost none of them.
    The random number generator keeps its signature, which truncates its result.
    """
    import numba

    njit = numba.njit

    def deferred(*arguments: Any, **options: Any) -> Callable:
        if not arguments or not isinstance(arguments[0], str | list | numba.core.typing.Signature):
            return njit(*arguments, **options)
        return lambda function: njit(*(arguments if function.__module__ == "umap.utils" else ()), **options)(function)

    numba.njit = deferred


def layout(distances: NDArray[np.float64], seed: int) -> NDArray[np.float64]:
    from umap import UMAP

    neighbours = min(NEIGHBOURS, len(distances) - 1)
    model = UMAP(neighbours, metric="precomputed", init="random", random_state=seed, n_jobs=1, n_epochs=200)
    return np.asarray(model.fit_transform(distances), dtype=np.float64)


def main() -> None:
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    warnings.simplefilter("ignore")
    compile_on_first_call()
    line = np.arange(2.0 * NEIGHBOURS)
    layout(np.abs(line - line[:, None]), seed=0)  # compiles while the run is busy elsewhere
    with suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(layout(*pickle.load(sys.stdin.buffer)), answers)
            answers.flush()


if __name__ == "__main__":
    main()
