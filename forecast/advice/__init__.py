"""What to buy for a job: its estimate on each offer, the one order of those, and the questions that they answer."""
