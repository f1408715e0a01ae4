{{- if .Values.links.enabled }}
{{- $url := required "study.web_url: links need their public address, such as https://labels.example.org." .Values.study.web_url }}
# A service of its own, so that a load balancer never publishes this port, which speaks plain HTTP.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "flead.name" . }}-links
  labels: {{- include "flead.labels" . | nindent 4 }}
spec:
  selector: {{- include "flead.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 9094, targetPort: links}
{{- with .Values.links.ingress }}
{{- if .enabled }}
{{- if not (regexMatch "^https://[a-z0-9.-]*[a-z](:[0-9]+)?/?$" (lower $url)) }}
{{- fail "study.web_url: the Ingress needs https:// and a host name, with no path." }}
{{- end }}
{{- $host := (urlParse (lower $url)).hostname }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "flead.name" $ }}-links
  labels: {{- include "flead.labels" $ | nindent 4 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote $host }}]
      secretName: {{ .tlsSecret | default (printf "%s-links-tls" (include "flead.name" $)) | quote }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "flead.name" $ }}-links
                port: {name: http}
{{- end }}
{{- end }}
{{- end }}
