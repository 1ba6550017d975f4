"""Limits that the library and the command share. The command reads them before TensorFlow loads."""

import os
from pathlib import Path

MAX_INT32 = 2**31 - 1  # for a seed, or a count
MAX_CLASSES = 10_000
MAX_SAMPLES = 10**9  # rows
MAX_SAMPLED_VALUES = 2**30  # in one call's result
MAX_CONTAMINATION = 0.4
MIN_SUBJECTS = 5  # who must share a number or a category before a file may hold it


def memory() -> int:
    """The bytes of this machine or, in a container that has fewer, those of the container."""
    if os.name != "posix":
        return 2**34
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    quota = Path("/sys/fs/cgroup/memory.max")
    allowed = quota.read_text().strip() if quota.is_file() else "max"
    return min(installed, int(allowed)) if allowed.isdigit() else installed
