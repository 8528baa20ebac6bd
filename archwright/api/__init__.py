"""The Python API: one function for each command. `archwright` exports them under the names of the commands."""
