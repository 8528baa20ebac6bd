"""Search strategies, which propose architectures from the results so far."""
