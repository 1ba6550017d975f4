"""The device that runs the networks, and the size of chunk that suits it."""

import tensorflow as tf

GPU_FACTOR = 16


def has_gpu() -> bool:
    return bool(tf.config.list_logical_devices("GPU"))


def chunk(on_cpu: int) -> int:
    """A CPU is fastest on what fits its cache. A GPU needs far more to keep all its cores busy."""
    return on_cpu * GPU_FACTOR if has_gpu() else on_cpu
