"""From a whole file to a table: its format, its cells, and what those spell."""
