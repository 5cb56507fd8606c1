# Tells Prometheus where Alertmanager is.
- targets: ["alertmanager:9093"]
