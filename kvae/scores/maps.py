"""Smoothing a map of costs. One value says little, and a flaw often shows only at its edges."""

import math

import numpy as np
import tensorflow as tf

BLUR = 2.2  # pixels, or steps of a signal
_REACH = math.ceil(3 * BLUR)
BELL = np.exp(-0.5 * (np.arange(-_REACH, _REACH + 1) / BLUR) ** 2, dtype="float32")


def per_pixel(values: tf.Tensor, shape: tuple[int, ...]) -> tf.Tensor:
    """[B, D] as [B, H, W, 1], the mean over the channels."""
    images = tf.reshape(values, [-1, *shape[:2], math.prod(shape[2:])])
    return tf.reduce_mean(images, -1, keepdims=True)


def blurred(image: tf.Tensor, mask: tf.Tensor, shape: tuple[int, ...]) -> tf.Tensor:
    """[B, H, W, 1], blurred and in the data's `shape`. Zero where `mask` [B, D] is false."""
    kernel = np.outer(BELL, BELL)[..., None, None]
    total = tf.nn.conv2d(image, kernel, 1, "SAME")
    weight = tf.nn.conv2d(tf.ones_like(image[:1]), kernel, 1, "SAME")
    channels = tf.repeat(total / weight, math.prod(shape[2:]), -1)
    return tf.where(tf.reshape(mask, [-1, *shape]), tf.reshape(channels, [-1, *shape]), 0.0)


def smoothed_in_time(values: tf.Tensor, mask: tf.Tensor, length: int) -> tf.Tensor:
    """[B, D]: a running mean of those that `mask` keeps, in each channel. Zero at the others."""
    size = values.shape[1]

    def running_sum(each: tf.Tensor) -> tf.Tensor:
        steps = tf.reshape(tf.where(mask, each, 0.0), [-1, length, size // length, 1])
        sums = tf.nn.conv2d(steps, BELL[:, None, None, None], 1, "SAME")
        return tf.reshape(sums, [-1, size])

    weight = tf.maximum(running_sum(tf.ones_like(values)), 1.0)
    return tf.where(mask, running_sum(values) / weight, 0.0)
