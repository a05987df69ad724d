"""The scripts behind the published tables and figures: `python -m experiments.SUBJECT.NAME`."""
