"""The account's own launches, refusals and interruptions."""
