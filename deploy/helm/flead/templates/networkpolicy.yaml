{{- if .Values.networkPolicy.enabled }}
{{- if and .Values.links.enabled (not .Values.networkPolicy.linksFrom) }}
{{- fail "networkPolicy.linksFrom: name your ingress controller's namespace or pods, which alone may reach the links' port." }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "flead.name" . }}
  labels: {{- include "flead.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "flead.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 9092, protocol: TCP}]
      {{- with .Values.networkPolicy.annotatorsFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- /* A rule with an empty `from` would admit everyone. */}}
    {{- with .Values.networkPolicy.monitoringFrom }}
    - ports: [{port: 9093, protocol: TCP}]
      from: {{ toJson . }}
    {{- end }}
    {{- if .Values.links.enabled }}
    - ports: [{port: 9094, protocol: TCP}]
      from: {{ toJson .Values.networkPolicy.linksFrom }}
    {{- end }}
  egress: {{ toJson .Values.networkPolicy.egress }}
{{- end }}
