"""Summaries and files."""
