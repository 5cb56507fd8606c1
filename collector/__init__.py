"""Turns AWS, files and the simulated market into records."""
