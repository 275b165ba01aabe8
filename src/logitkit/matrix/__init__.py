"""Products with one batch of the design. Knows nothing of the model."""
