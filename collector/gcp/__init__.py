"""Price and preemption history, and machine types, from Google's Compute Engine API."""
