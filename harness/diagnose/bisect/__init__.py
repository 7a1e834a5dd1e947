"""`harness bisect`. Start at search.py, which judges versions with steps.py."""
