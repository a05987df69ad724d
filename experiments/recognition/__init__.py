"""Recognition with themes and shape masks: the tables of docs/results.md."""
