"""Designs of data that is never in one place: large files, and Dask collections."""
