image:
  # Required: where you pushed the image built from deploy/Dockerfile.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The config file, with the keys of docs/reference/settings.md. For example:
#   types: [p4d, p5]
#   nodes: 4
#   demo: true
#   job: [{name: llama, type: p4d, zone: us-east-2b}]
# A change to demo, interval or log_format restarts the pod. The running daemon reloads the rest.
config:
  log_format: json

# A Secret of yours with the bearer token that the daemon demands and the ServiceMonitor sends.
token:
  existingSecret: ""
  key: token
  # An Ingress, or a Service of type NodePort or LoadBalancer, is refused without a token, since anyone who reached it
  # could read your jobs and spend. Set this if something else keeps them out, such as a proxy that demands a login.
  guardedElsewhere: false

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
  # NodePort and LoadBalancer need `token`.
  type: ClusterIP
  port: 9754

# This needs `token`. The daemon speaks plain HTTP, so set `tls` too.
ingress:
  enabled: false
  # The cluster's default if empty.
  className: ""
  annotations: {}
  # Required: names such as spotcast.example.com. Each gets the whole daemon, at /.
  hosts: []
  # As in an Ingress's spec.
  tls: []

# Lets the daemon reach DNS and HTTPS, and lets in only the peers in `from`.
networkPolicy:
  enabled: false
  # By default, the pods of the release's namespace. If empty, nobody. Name Prometheus and any ingress controller:
  #   - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  from:
    - podSelector: {}
  # More egress rules: for a proxy, or for credentials from EKS Pod Identity or the node, which come over port 80.
  extraEgress: []

# These two need the Prometheus Operator. Their labels are for its selectors.
serviceMonitor:
  enabled: false
  interval: 1m
  labels: {}
prometheusRule:
  # spotcast's alerts. They expect the scrape job `spotcast`, which the ServiceMonitor makes.
  enabled: false
  # A rule file's text, to install in their place even without `enabled`: --set-file prometheusRule.rules=ours.yml
  rules: ""
  labels: {}

# spotcast's dashboard, in a ConfigMap for Grafana's sidecar to find.
dashboard:
  enabled: false
  # The release's if empty.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

# A refit's memory grows with the number of pools, so there is no default limit. All of AWS needs 3Gi.
resources:
  requests:
    cpu: 100m
    memory: 1Gi

# As in a container's spec: for AWS keys outside EKS, or a proxy.
env: []
envFrom: []

# As in a pod's spec. The chart's own volumes are `data`, `config` and `tmp`. Containers run as user 10001.
extraVolumes: []
# For the daemon's container.
extraVolumeMounts: []
extraInitContainers: []
extraContainers: []

# Runs the pod without the daemon, so that you can restore or roll back its database with `kubectl exec`.
paused: false

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
