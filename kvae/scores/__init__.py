"""Anomaly scores, and the thresholds that turn them into alarms."""
