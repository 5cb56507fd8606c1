# On top of compose.yaml: sends the alerts to Slack. See docs/guides/deploying.md.
services:
  alertmanager:
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    image: prom/alertmanager:v0.35.1
    environment:
      SLACK_WEBHOOK_URL: ${SLACK_WEBHOOK_URL:?set it to the address of an incoming webhook}
    # Alertmanager takes the address from a file, but not from a variable.
    entrypoint: [sh, -c, 'printf %s "$$SLACK_WEBHOOK_URL" > /tmp/slack-webhook-url && exec alertmanager "$$@"', sh]
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    volumes:
      - alertmanager:/alertmanager
      - ./alertmanager:/etc/alertmanager:ro
    ports: ["127.0.0.1:9093:9093"]

  prometheus:
    volumes:
      - ./alertmanager/targets.yml:/etc/alertmanagers/targets.yml:ro

volumes:
  alertmanager:
