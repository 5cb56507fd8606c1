"""Stored prices as series: whether a pool is live, its summaries and its cycles."""
