"""`harness explain`. Start at faults.py, which gives each fault an Inquiry."""
