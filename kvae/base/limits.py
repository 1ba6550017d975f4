"""Limits that the library and the command share. The command reads them before TensorFlow loads."""

MOST_INT32 = 2**31 - 1  # for a seed, or a count
MOST_CLASSES = 10_000
MOST_SAMPLES = 10**9  # rows
MOST_SAMPLED_VALUES = 2**30  # in one call's result
MOST_CONTAMINATION = 0.4
LEAST_SUBJECTS = 5  # who must share a number or a category before a file may hold it
