"""Keeping freed memory for reuse. Taking it anew from the system is as slow as the arithmetic."""

import functools
import os

import numpy as np
import tensorflow as tf

_POOL = {"TF_CPU_ALLOCATOR_USE_BFC": "true", "TF_CPU_BFC_MEM_LIMIT_IN_MB": str(2**24)}


def start_with_a_pool() -> None:
    """Starts TensorFlow with the allocator that it takes by itself wherever oneDNN is on.

    glibc's leaves gaps between aligned arrays of a few megabytes, which may double the memory.
    This does nothing if TensorFlow has started, and the user's own settings stand.
    """
    unset = {name: value for name, value in _POOL.items() if name not in os.environ}
    os.environ.update(unset)
    tf.config.list_logical_devices()
    for name in unset:  # which other programs would inherit
        os.environ.pop(name, None)


@functools.cache
def keep_freed_blocks() -> None:
    """Frees one large block, after which glibc keeps blocks up to its size (`man mallopt`)."""
    np.empty(2**25 - 2**16, "uint8")
