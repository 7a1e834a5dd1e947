"""Compares what an application or a benchmark gives on two stacks."""
