"""Deciding whether a computation goes through XLA."""

import tensorflow as tf

# XLA cannot compile the first group. On a CPU it runs the second more slowly than oneDNN does.
_UNSUPPORTED = (
    "EagerPyFunc",
    "PyFunc",
    "Print",
    "String",
    "ImageProjectiveTransform",
    "CudnnRNN",
    "StatelessRandomPoisson",
)
_SLOW_ON_CPU = ("Conv2D", "Conv3D", "DepthwiseConv")


def pays_off(function: tf.types.experimental.ConcreteFunction) -> bool:
    """Whether XLA can run `function`, and should run it faster than TensorFlow's own kernels."""
    graph = function.graph.as_graph_def()
    nodes = [*graph.node, *(node for inner in graph.library.function for node in inner.node_def)]
    avoid = _UNSUPPORTED + (() if tf.config.list_physical_devices("GPU") else _SLOW_ON_CPU)
    return not any(node.op.startswith(avoid) for node in nodes)
