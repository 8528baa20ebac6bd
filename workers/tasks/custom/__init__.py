"""The `custom` task: training by a user-defined function."""
