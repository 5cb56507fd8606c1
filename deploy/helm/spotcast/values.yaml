image:
  # Required: where you pushed the image built from deploy/Dockerfile.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The config file, with the keys of docs/settings.md. For example:
#   types: [p4d, p5]
#   nodes: 4
#   demo: true
config:
  log_format: json

# A Secret of yours with the bearer token that the daemon demands and the ServiceMonitor sends.
token:
  existingSecret: ""
  key: token

serviceAccount:
  create: true
  # The release's full name if empty.
  name: ""
  # For IRSA:
  #   eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/spotcast
  annotations: {}

persistence:
  # If false, the history is lost with the pod.
  enabled: true
  existingClaim: ""
  # The cluster's default if empty. DuckDB needs file locks, so prefer block storage to NFS.
  storageClass: ""
  size: 10Gi

service:
  type: ClusterIP
  port: 9754

# These two need the Prometheus Operator. Their labels are for its selectors.
serviceMonitor:
  enabled: false
  interval: 1m
  labels: {}
prometheusRule:
  # A rule file's text: --set-file prometheusRule.rules=deploy/prometheus/alerts.yml
  rules: ""
  labels: {}

# A refit's memory grows with the number of pools, so there is no default limit. All of AWS needs 3Gi.
resources:
  requests:
    cpu: 100m
    memory: 1Gi

# As in a container's spec: for AWS keys outside EKS, or a proxy.
env: []
envFrom: []

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
