"""The HTML report, and the formatting of results as text."""
