"""What the watched jobs cost in a month, and whether they should move."""
