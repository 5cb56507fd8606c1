"""What each column and cell means."""
