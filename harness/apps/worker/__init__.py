"""The process that runs an application inside a stack. Start at main.py."""
