"""Runs a function over batches of rows and adds up the results."""
