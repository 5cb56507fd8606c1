"""Spot prices: their history, and the models that forecast them."""
