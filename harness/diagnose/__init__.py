"""Finds the cause of a fault: `harness explain` and `harness bisect`."""
