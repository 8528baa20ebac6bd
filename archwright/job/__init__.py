"""The events of a job and the state that follows from them. No Ray, no I/O."""
