global:
  # The daemon renders its metrics once a minute.
  scrape_interval: 1m
  evaluation_interval: 1m

rule_files: [alerts.yml]

scrape_configs:
  - job_name: spotcast
    # compose.yaml writes this file. It is empty if the daemon has no token.
    authorization: {credentials_file: /tmp/spotcast-token}
    static_configs:
      - targets: ["spotcast:9754"]

# Stored prices and forecasts, for the dashboard's chart. See docs/guides/grafana.md.
remote_read:
  - url: http://spotcast:9754/api/v1/read
    authorization: {credentials_file: /tmp/spotcast-token}
    read_recent: true
    required_matchers: {source: store}
    filter_external_labels: false

# compose.alerts.yaml puts a file here. Without it, alerts are shown and not sent.
alerting:
  alertmanagers:
    - file_sd_configs:
        - files: [/etc/alertmanagers/*.yml]
