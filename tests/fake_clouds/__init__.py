"""Loopback fakes of Azure's Retail Prices and Google's Compute Engine, which page, throttle and fail."""
