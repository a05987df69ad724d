"""Time and memory, compared with other implementations where they exist."""
