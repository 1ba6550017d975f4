"""A strip's pixels as a list, whose length has few values whatever the size of the picture.

XLA compiles once for each shape. So a list lets it serve a new size with what it already has.
"""

from typing import Any, NamedTuple

import tensorflow as tf

from kvae.base import places

VALUES_MULTIPLE = 2**16  # to which the lists of a strip's pictures are padded, together


class Pixels(NamedTuple):
    """Each picture's pixels row by row, with the rows above and below, and then some zeros."""

    values: tf.Tensor  # [pictures, slots, C]
    above: Any  # the number of rows above the strip: 1, or 0 at the top of the picture
    height: Any
    below: Any
    width: Any

    @classmethod
    def of(cls, above: tf.Tensor, rows: tf.Tensor, below: tf.Tensor) -> "Pixels":
        pictures, height, width, channels = places.sides(rows)
        above = above[:, -1:]
        below = below[:, :1]
        heights = places.sides(above)[1], height, places.sides(below)[1]
        lists = [
            tf.reshape(part, [pictures, count * width, channels])
            for part, count in zip((above, rows, below), heights, strict=True)
        ]
        multiple = tf.maximum(VALUES_MULTIPLE // tf.maximum(pictures * channels, 1), 1)
        zeros = tf.zeros([pictures, multiple - sum(heights) * width % multiple, channels])
        return cls(tf.concat([*lists, zeros], 1), *heights, width)

    @property
    def filled(self) -> tf.Tensor:
        """How many slots hold a pixel."""
        return tf.convert_to_tensor((self.above + self.height + self.below) * self.width)

    def slot_at(self, row: tf.Tensor, column: tf.Tensor) -> tf.Tensor:
        """That of a pixel of the strip or, beyond an edge, that of a zero."""
        has_row = (row >= -self.above) & (row < self.height + self.below)
        has_column = (column >= 0) & (column < self.width)
        return tf.where(has_row & has_column, (row + self.above) * self.width + column, self.filled)

    def with_border(self) -> tf.Tensor:
        """As pictures [pictures, height + 2, width + 2, C]."""
        rows = tf.range(-1, self.height + 1)
        columns = tf.range(-1, self.width + 1)
        return tf.gather(self.values, self.slot_at(rows[:, None], columns), axis=1)
