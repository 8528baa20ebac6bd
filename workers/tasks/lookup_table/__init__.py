"""The `table` task: scores that are looked up in a CSV file."""
