route:
  receiver: slack
  group_by: [alertname, job_name]
  group_wait: 10s
  repeat_interval: 24h
  routes:
    - matchers: [severity = critical]
      repeat_interval: 4h

# That a job must go on demand says all that its not running does.
inhibit_rules:
  - source_matchers: [alertname = SpotcastJobMustGoOnDemand]
    target_matchers: [alertname = SpotcastJobNotRunning]
    equal: [job_name]

receivers:
  - name: slack
    slack_configs:
      # compose.alerts.yaml writes this file.
      - api_url_file: /tmp/slack-webhook-url
        send_resolved: true
        title: '{{ if eq .Status "resolved" }}Resolved: {{ end }}{{ .CommonLabels.alertname }}'
        # Slack reads what follows a < as a link or a mention, and a job's name can have one.
        text: >-
          {{ range .Alerts }}{{ .Annotations.summary | reReplaceAll "<" "&lt;" }}
          {{- if eq .Status "firing" }} {{ .Annotations.action }}{{ end }}{{ "\n" }}{{ end }}
