"""Summaries and diagnostics of chains and evaluations."""
