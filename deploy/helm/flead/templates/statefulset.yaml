apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "flead.name" . }}
  labels: {{- include "flead.labels" . | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ include "flead.name" . }}-monitor
  # Under the default policy, a pod that fails on a bad setting is not replaced when the setting is corrected.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "flead.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "flead.labels" . | nindent 8 }}
      annotations:
        # The server reads its settings when it starts, so new ones must replace the pod.
        checksum/study: {{ toYaml .Values.study | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- if .Values.maintenance }}
      # As process 1, sleep does not heed SIGTERM.
      terminationGracePeriodSeconds: 1
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise every start would make the keys readable by the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          {{- if .Values.maintenance }}
          command: [sleep, infinity]
          {{- else }}
          args:
            - server
            - /data/study
            - --settings=/config/study.yaml
            # A StatefulSet restarts a container that exits, even with status 0.
            - --stay
            {{- if .Values.jsonLogs }}
            - --json
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: monitor}
            periodSeconds: 5
            timeoutSeconds: 10
          {{- end }}
          ports:
            - {name: annotators, containerPort: 9092}
            - {name: monitor, containerPort: 9093}
            {{- if .Values.links.enabled }}
            - {name: links, containerPort: 9094}
            {{- end }}
          env:
            {{- if .Values.links.enabled }}
            - {name: FLEAD_WEB_BIND, value: "[::]:9094"}
            {{- end }}
            - name: FLEAD_MONITOR_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ include "flead.secret" . | quote }}, key: token}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /config, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: {{ include "flead.name" . }}}
        - name: tmp
          emptyDir: {}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- range $key, $value := pick .Values "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.persistence.size }}}
