"""Threads in which torch uses one core each.

A job to a core beats several cores to a job, which wait for each other whenever other work takes one of them, and it
makes the order of every sum independent of the number of cores.
"""

import threading
from concurrent.futures import ThreadPoolExecutor


def single_core_pool(threads: int, *, flush_denormals: bool = False) -> ThreadPoolExecutor:
    """Return a pool whose threads have all started. The rest of the process keeps its own number of cores."""
    import torch

    before = torch.get_num_threads()
    everyone = threading.Barrier(threads)

    def restrict(_: int) -> None:
        torch.get_num_threads()  # a thread takes the process's setting at its first use of torch, then keeps its own
        torch.set_num_threads(1)
        torch.set_flush_denormal(flush_denormals)
        everyone.wait(60)

    pool = ThreadPoolExecutor(threads, "torch")
    try:
        list(pool.map(restrict, range(threads)))
    finally:
        torch.set_num_threads(before)
    return pool
