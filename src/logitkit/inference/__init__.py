"""Statistics of a fitted record."""
