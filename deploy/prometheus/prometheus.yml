global:
  # The daemon renders its metrics once a minute.
  scrape_interval: 1m
  evaluation_interval: 1m

rule_files: [alerts.yml]

scrape_configs:
  - job_name: spotcast
    static_configs:
      - targets: ["spotcast:9754"]
