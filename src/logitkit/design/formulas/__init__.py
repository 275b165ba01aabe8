"""From a formula's text and a table's columns to an encoding, its design, and their slopes."""
