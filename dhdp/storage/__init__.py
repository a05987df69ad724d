"""The model format and its migration, atomic writes, and output directories."""
