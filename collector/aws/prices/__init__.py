"""Spot, on-demand and Reserved prices, and the catalogue of types and zones."""
