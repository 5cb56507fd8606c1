"""Backups, restores and health checks."""
