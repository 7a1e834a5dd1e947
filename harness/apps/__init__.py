"""Runs applications, and compares what they, or benchmarks, give on two stacks."""
