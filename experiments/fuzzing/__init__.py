"""Fuzzing of the readers and of the model format."""
