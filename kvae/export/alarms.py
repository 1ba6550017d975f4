"""What an export needs beside a score to raise an alarm."""

import contextlib
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from kvae.export.saved_model import Endpoint, checked

# All with two significant digits, from 1e-9 to 0.99.
RATES = [float(f"{digits}e{power}") for power in range(-10, -1) for digits in range(10, 100)]


def threshold(of_model: Callable[[float], float], default_rate: float) -> Endpoint:
    """A model's threshold, from a table. A rate with more than two digits is rounded down."""
    known = {}
    for rate in RATES:
        with contextlib.suppress(ValueError):  # for a rate that the model cannot keep
            known[rate] = of_model(rate)
    rates = np.array([*known], "float64")
    scores = np.array([np.nan, *known.values()])
    least, most = min(known, default=np.inf), max(known, default=0.0)
    problem = f"`false_alarm_rate` must be from {least} to {most}. Received:"
    if not known:
        problem = "The model held out too few examples for a threshold at any rate, such as"

    def endpoint(false_alarm_rate: tf.Tensor = default_rate) -> tf.Tensor:
        is_known = (false_alarm_rate >= least) & (false_alarm_rate <= most)
        rate = checked(false_alarm_rate, is_known, problem, false_alarm_rate)
        return tf.gather(scores, tf.math.count_nonzero(rate >= rates))

    return Endpoint([], endpoint, {"false_alarm_rate": tf.TensorSpec((), tf.float64)}, "threshold")


def context(steps: int) -> Endpoint:
    """The steps of history that a series' score takes."""
    return Endpoint([], lambda: tf.constant(steps), {}, "context")
