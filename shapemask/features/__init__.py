"""Detectors and descriptors, behind one extractor protocol."""
