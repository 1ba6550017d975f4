from tests.helpers import run_python

PROGRAM = """
import os, tensorflow as tf
from kvae.base import heap
before = dict(os.environ)
heap.start_with_a_pool()
assert dict(os.environ) == before
x = tf.ones([2**20]) + 1
assert tf.config.experimental.get_memory_info("CPU:0")["current"] >= 2**22  # only a pool counts
"""


def test_tensorflow_starts_with_a_pool_and_the_environment_is_as_it_was():
    run_python("-c", PROGRAM)
