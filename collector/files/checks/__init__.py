"""Checks a file's rows, and holds them until the whole file is known to be good."""
