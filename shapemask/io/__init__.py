"""Readers of images and annotations."""
