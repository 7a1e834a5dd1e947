"""A search that cuts pieces out of real programs, and mutates them."""
