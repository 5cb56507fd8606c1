"""The DuckDB file itself: its paths, connections, locks, schema and failures."""
