"""The components of Bayesian optimization: surrogate model, acquisition function and candidate generators."""
