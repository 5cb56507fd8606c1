# For the Prometheus Operator: sends the alerts to Slack. Set `prometheusRule.enabled`, put the webhook's address in a
# Secret, and apply this in the release's namespace, with the labels that your `alertmanagerConfigSelector` wants.
# By default such a route gets only the alerts whose `namespace` label is its own.
apiVersion: monitoring.coreos.com/v1alpha1
kind: AlertmanagerConfig
metadata: {name: spotcast}
spec:
  route:
    receiver: slack
    groupBy: [alertname, job_name]
    matchers: [{name: alertname, matchType: "=~", value: "Spotcast.*"}]
  receivers:
    - name: slack
      slackConfigs:
        - apiURL: {name: slack-webhook, key: url}   # the Secret
          sendResolved: true
          text: '{{ range .Alerts }}{{ .Annotations.summary }} {{ .Annotations.action }} {{ end }}'
