# The study's study.yaml. Any of its keys may stand here, but for bind, monitor and web_bind.
# Updates are masked unless privacy is plain. The chart runs no helper, since whoever runs the server must not hold a key.
study:
  # Required. Quote labels such as "yes" and "1".
  labels: []
  # Required. What annotators dial, as host:port.
  address: ""

# The Dockerfile's server target, which you build and push.
image:
  # Required.
  repository: ""
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The volume holds the CA's key, the checkpoints and the model. It outlives `helm uninstall`.
# Kubernetes lets no upgrade change these two. For more room, edit the claim itself.
persistence:
  size: 10Gi
  # Empty: the cluster's default.
  storageClass: ""

# Annotators must reach the server's own TLS. Use a LoadBalancer or NodePort service, or else tlsRoute.
service:
  type: ClusterIP
  port: 9092
  nodePort: null
  annotations: {}

# Gateway API. Name a gateway's listener that has protocol TLS and mode Passthrough.
tlsRoute:
  enabled: false
  # Before Gateway API 1.5, this is gateway.networking.k8s.io/v1alpha2.
  apiVersion: gateway.networking.k8s.io/v1
  parentRefs: []

# Not recommended. The default controller, ingress-nginx, is archived, and its passthrough misroutes a TLS ClientHello
# that arrives in two TCP segments, as gRPC's often does. Annotators then fail to connect now and then.
# The annotations must turn on the controller's TLS passthrough. ingress-nginx also needs --enable-ssl-passthrough.
ingress:
  enabled: false
  className: nginx
  annotations:
    nginx.ingress.kubernetes.io/ssl-passthrough: "true"

# Labelling from a link. It needs study.web_url, such as https://labels.example.org, and networkPolicy.linksFrom.
links:
  enabled: false
  # An ordinary Ingress, which ends TLS. Without it, point a route of your own at port 9094 of the Service NAME-links.
  ingress:
    enabled: true
    # Empty: the cluster's default.
    className: ""
    # The Secret with the certificate for web_url's host. Empty: NAME-links-tls.
    tlsSecret: ""
    # Such as cert-manager.io/cluster-issuer. Have the controller admit bodies of 16 MB and keep no access log, since a
    # sign-up's query may hold a worker's id.
    annotations: {}

monitoring:
  # A Secret whose key `token` is the monitoring token. Empty: the chart makes one and keeps it across upgrades.
  # Tools that only render the chart cannot look the old one up, so give them a Secret of your own.
  existingSecret: ""
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}

networkPolicy:
  enabled: true
  # Who may reach the annotators' port. Empty: anyone.
  annotatorsFrom: []
  # Who may reach the monitoring port. Empty: nobody, though `kubectl port-forward` still works.
  monitoringFrom:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
  # Who may reach the links' port: the ingress controller alone, since the server believes its X-Forwarded-For.
  linksFrom: []
  # DNS, and HTTPS to download the model.
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 443, protocol: TCP}

# Keeps the pod and its volume up with no server in it, for a backup or a restore.
maintenance: false
jsonLogs: true
# Such as HF_TOKEN or HTTPS_PROXY.
extraEnv: []

# The server itself is small. Building round 0, and `flead export`, load the whole model.
resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 4Gi}

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
