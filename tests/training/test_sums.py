"""A step's sums keep their order, whichever of their inputs TensorFlow could add to in place."""

import numpy as np
import pytest
import tensorflow as tf

from kvae.base.xla import Mode
from kvae.data.rows import Rows
from kvae.training.blocks import BlockRunner, stack
from tests.helpers import photographs, small_ladder


@pytest.mark.parametrize("add", [tf.add_n, lambda parts: parts[0] + parts[1] + parts[2]])
def test_a_sum_does_not_depend_on_which_input_is_free(add):
    def total(free):
        def step(x):
            parts = [tf.sin(x), tf.cos(x), tf.exp(x)]
            return {"total": add(parts), "held": parts[:free] + parts[free + 1 :]}

        runner = BlockRunner(step, Mode(eager=False, jit=False))
        return runner(block, job_steps=1)["total"].numpy().tobytes()

    x = np.random.default_rng(0).normal(size=(50, 3)).astype("float32")
    (block,) = stack([Rows(x)], 1)
    assert len({total(free) for free in range(3)}) == 1


def test_a_ladder_repeats_bit_for_bit():
    x = photographs(40)
    model = small_ladder()
    model.fit(x[:8], verbose=0)
    variables = [*model.variables, *model.optimizer.variables]
    start = [variable.numpy() for variable in variables]
    results = set()
    for _ in range(6):
        for variable, value in zip(variables, start, strict=True):
            variable.assign(value)
        model.fit(x, batch_size=8, verbose=0)
        results.add(b"".join(weight.tobytes() for weight in model.get_weights()))
    assert len(results) == 1
