"""Scoring rows by how far they depart from what was expected, and raising alarms."""
