# A real study's server. In this folder: copy study.example.yaml to study.yaml, edit it, and
#   docker compose -f server.yaml up --build --detach
name: flead

services:
  server:
    build: {context: ../.., target: server, args: {EXTRAS: "${FLEAD_EXTRAS:-}"}}
    image: flead-server
    # With build, 'docker compose run' would print the build's log into a backup.
    pull_policy: never
    # --stay, or the restart policy would start a finished study again and again.
    command: [server, /data/study, --settings=/config/study.yaml, --stay]
    restart: unless-stopped
    # Without it, Podman 4 kills at once.
    stop_grace_period: 30s
    ports:
      - "${FLEAD_PORT:-9092}:9092"
      - "127.0.0.1:${FLEAD_MONITOR_PORT:-9093}:9093"
    volumes:
      - data:/data
      - type: bind
        source: ${FLEAD_SETTINGS:-./study.yaml}
        target: /config/study.yaml
        read_only: true
        bind: {create_host_path: false}
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    logging:
      # Podman has no driver called local.
      driver: json-file
      options: {max-size: 100m}

volumes:
  data:
