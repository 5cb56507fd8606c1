"""Price history from files, which are read in chunks and checked whole before anything is stored."""
