"""Seeded random problems, damaged model files and hostile formulas, with their judges."""
