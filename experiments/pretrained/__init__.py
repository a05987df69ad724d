"""Pretrained backbones: the tables of docs/pretrained.md."""
