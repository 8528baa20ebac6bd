"""Starting a job's coordinator, on this machine or on a Ray cluster."""
