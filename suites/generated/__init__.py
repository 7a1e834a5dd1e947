"""Seeded random programs, run on the backend and held to NumPy. See docs/suites.md."""
