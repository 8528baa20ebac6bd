"""The search algorithms and their state, independent of Ray and of any model."""
