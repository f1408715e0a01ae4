"""Metrics, agreement, intervals and verdicts."""
