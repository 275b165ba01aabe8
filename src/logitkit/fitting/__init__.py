"""Picks the solver, settles aliasing and separation, and returns a plain record."""
