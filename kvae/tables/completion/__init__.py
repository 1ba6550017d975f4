"""Completing rows a cell at a time: filled gaps and synthetic rows."""
