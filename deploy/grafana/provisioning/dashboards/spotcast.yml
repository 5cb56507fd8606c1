apiVersion: 1
providers:
  - name: spotcast
    type: file
    options:
      path: /etc/grafana/dashboards
