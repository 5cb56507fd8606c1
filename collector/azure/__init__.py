"""Spot and on-demand prices from Azure's Retail Prices API, which needs no account."""
