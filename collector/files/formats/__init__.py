"""A reader for each format, which yields chunks of rows."""
