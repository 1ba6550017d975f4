"""Judging a table model on rows that it has not seen."""
