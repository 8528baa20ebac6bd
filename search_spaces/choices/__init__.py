"""The space whose decisions are listed in the job file."""
