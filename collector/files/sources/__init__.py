"""Where files come from: paths, URLs and archives."""
