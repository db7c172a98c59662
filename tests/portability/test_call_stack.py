"""The block of stack memory that the command and its workers run on."""

import sys

import pytest

from reporter.call_stack import call_with_reserved_stack


def test_result_and_exception_pass_through():
    assert call_with_reserved_stack(lambda: 42) == 42
    with pytest.raises(ZeroDivisionError):
        call_with_reserved_stack(lambda: 1 / 0)


@pytest.mark.skipif(sys.platform != "linux", reason="counts page faults with getrusage")
def test_repeated_recursion_maps_no_new_memory():
    import resource

    def call_recursively(depth):
        return depth and call_recursively(depth - 1)

    def count_page_faults():
        call_recursively(600)
        initial_count = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        for _ in range(200):
            call_recursively(600)
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - initial_count

    # With blocks of 16 KiB, each of the 200 calls would fault on several pages.
    assert call_with_reserved_stack(count_page_faults) < 100
