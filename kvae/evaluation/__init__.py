"""Estimates of the likelihood, and what they say about a model."""
