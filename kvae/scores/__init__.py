"""Anomaly scores, one in each file, and the thresholds of every kind of model."""

from kvae.scores.base import Score

__all__ = ["Score"]
