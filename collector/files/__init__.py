"""Price history from files."""
