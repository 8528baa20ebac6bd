"""Search spaces: their decisions, and the models, descriptions and graphs of their architectures."""
