"""The fits along a falling sequence of penalties."""
