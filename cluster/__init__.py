"""The coordinator of a job, the backends that execute its work, and the code that launches it."""
