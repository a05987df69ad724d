"""Evaluation, training, prediction and sampling, with the files that they write."""
