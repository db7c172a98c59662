"""Running deeply nested code, such as imports and page layout, on one block of stack memory."""

from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

RESERVED_SLOT_COUNT = 2**17
"""CPython rounds the block up to 2 MiB, which leaves 1 MiB for the nested frames."""


def call_with_reserved_stack(function: Callable[[], Result]) -> Result:
    """Return `function()`, called from a frame so large that CPython gives it a large block.

    CPython otherwise keeps frames in blocks of 16 KiB, and maps and unmaps one each time that a
    call crosses a block's end, which a loop at that depth does on every iteration.
    """

    def call_function() -> Result:
        return function()

    call_function.__code__ = call_function.__code__.replace(co_stacksize=RESERVED_SLOT_COUNT)
    return call_function()
