"""What can be launched: quotas, placement scores, interruption bands and reserved blocks."""
