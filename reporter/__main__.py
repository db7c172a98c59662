"""The entry point of the `reporter` command."""

import ctypes
import gc
import io
import os
import sys

from reporter.call_stack import call_with_reserved_stack
from reporter.cli import cli
from reporter.cli.signals import install_signal_handlers

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8
"""The parameters of `mallopt`, from glibc's malloc.h."""


def main() -> None:
    """Configure the process, and run the command line."""
    install_signal_handlers()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Under cron, the locale's encoding may be ASCII.
        sys.stdout.reconfigure(errors="replace")
    # Imports allocate many objects and no garbage; collecting them costs 10% of a small run.
    gc.set_threshold(500_000)
    # The pipeline's threads use every core, and idle BLAS threads would busy-wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Likewise for a library that sets its own number of OpenMP threads, as LightGBM does.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # The search for pydantic's plugins reads the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "true")
    _configure_malloc()
    try:
        # On Windows, click would expand wildcards and variables even in quoted arguments.
        call_with_reserved_stack(lambda: cli(prog_name="reporter", windows_expand_args=False))
    finally:
        gc.freeze()


def _configure_malloc() -> None:
    """Make glibc reuse the temporary arrays of chunks, and return larger arrays to the system."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        # By default each thread has its own heap, and each heap retains up to 64 MiB.
        mallopt(M_ARENA_MAX, 1)
        mallopt(M_MMAP_THRESHOLD, 4 * 2**20)
        mallopt(M_TRIM_THRESHOLD, 32 * 2**20)


if __name__ == "__main__":
    main()
