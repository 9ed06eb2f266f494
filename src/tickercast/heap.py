"""Returning freed memory to the operating system between the stages of a run."""

import ctypes
import sys
lazy import resource

MIN_PEAK_KIB = 1_250_000  # below it, the page faults after a trim are not worth the memory


def trim_heap() -> None:
    """glibc keeps freed arrays of under 32 MB resident, and larger arrays cannot reuse them."""
    if sys.platform != "linux" or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < MIN_PEAK_KIB:
        return
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
