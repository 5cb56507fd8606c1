"""The vocabulary, the DuckDB schema and all SQL."""
