"""Workers: data loading, tasks, and the training and profiling of one architecture at a time."""
