"""Figure sets and the HTML report."""
