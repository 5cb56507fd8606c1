# The daemon, Prometheus and Grafana. See docs/guides/deploying.md.
name: spotcast

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# A variable with no value is passed on from your shell, if it is set there.
x-proxy: &proxy
  HTTP_PROXY:
  HTTPS_PROXY:
  NO_PROXY:
  http_proxy:
  https_proxy:
  no_proxy:

services:
  spotcast:
    <<: *service
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args: *proxy
    read_only: true
    tmpfs: [/tmp]
    environment:
      <<: *proxy
      SPOTCAST_CONFIG: /etc/spotcast/config.toml
      # The name that Prometheus calls it by. Without a token, a web page could read the published port under any other.
      SPOTCAST_ALLOWED_HOSTS: spotcast,${SPOTCAST_ALLOWED_HOSTS:-}
      SPOTCAST_TOKEN:
      AWS_REGION:
      AWS_DEFAULT_REGION:
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_SESSION_TOKEN:
    volumes:
      - spotcast:/data
      # The whole folder, because a mounted file stays the old one when an editor replaces it.
      - .:/etc/spotcast:ro
    ports: ["127.0.0.1:9754:9754"]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.13.5
    environment:
      SPOTCAST_TOKEN:
    # Prometheus takes a token from a file, but not from a variable.
    entrypoint: [sh, -c, 'printf %s "$$SPOTCAST_TOKEN" > /tmp/spotcast-token && exec prometheus "$$@"', sh]
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
    volumes:
      - prometheus:/prometheus
      - ./prometheus:/etc/prometheus:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *service
    image: grafana/grafana:13.4.1
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/spotcast.json
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["${GRAFANA_ADDRESS:-127.0.0.1}:3000:3000"]

volumes:
  spotcast:
  prometheus:
  grafana:
