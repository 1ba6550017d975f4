"""Running a model's steps: the loop, the fast path, checkpoints and tf.distribute."""
