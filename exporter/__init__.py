"""Turns an outlook into Prometheus metrics."""
