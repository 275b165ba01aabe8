"""Minimisers. They see an objective and never a row."""
