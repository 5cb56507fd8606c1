"""Generates deploy/grafana/dashboards/spotcast.json: run `make dashboard`."""
