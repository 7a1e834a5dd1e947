"""Kept stacks: the copy of a stack that a baseline puts in the store, to pair with it later."""
