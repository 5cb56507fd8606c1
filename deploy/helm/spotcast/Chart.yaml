apiVersion: v2
name: spotcast
description: Collects and forecasts EC2 spot prices, and publishes them as Prometheus metrics
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.25.0-0"
