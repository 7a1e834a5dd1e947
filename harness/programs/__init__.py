"""Records, edits and replays the compiled programs of a test or an application.

This package is also loaded into users' own processes, under another name, so its modules import
each other by relative paths and nothing else of the harness.
"""
