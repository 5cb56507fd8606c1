"""Spot capacity: what has been seen of it, how it is expected to behave, and what a job does about it."""
