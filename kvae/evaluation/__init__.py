"""Estimates of the likelihood, what they say about a model, and the quality of its samples."""

from kvae.evaluation.annealing import Bounds, annealed_bounds, annealed_log_prob
from kvae.evaluation.factors import Disentanglement, disentanglement
from kvae.evaluation.quality import PictureQuality, SampleQuality, sample_quality
from kvae.evaluation.report import Report

__all__ = [
    "Bounds",
    "Disentanglement",
    "PictureQuality",
    "Report",
    "SampleQuality",
    "annealed_bounds",
    "annealed_log_prob",
    "disentanglement",
    "sample_quality",
]
