# The demo: a server, a helper, three annotators, Prometheus and Grafana. In this folder: docker compose up --build
name: flead-demo

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true

x-server: &server
  <<: *confined
  build: {context: ../.., target: server}

x-client: &client
  <<: *confined
  build: {context: ../.., target: client}
  environment:
    HF_HOME: /shared/huggingface
  depends_on:
    setup: {condition: service_completed_successfully}
  restart: on-failure:3

services:
  # On the first start, this makes the CA, the kits, the label files and the monitoring token.
  setup:
    <<: *server
    entrypoint: [python, /demo/prepare.py]
    command: [/data/study, /shared, "server:9092"]
    environment:
      HF_HOME: /shared/huggingface
      FLEAD_DEMO_SETTINGS: ${FLEAD_DEMO_SETTINGS:-}
    volumes: [study:/data, shared:/shared, ./demo/prepare.py:/demo/prepare.py:ro]
    healthcheck: {disable: true}

  server:
    <<: *server
    command: [server, /data/study, --stay]
    environment:
      HF_HOME: /shared/huggingface
      FLEAD_MONITOR_TOKEN_FILE: /shared/monitor.token
    volumes: [study:/data, shared:/shared]
    ports: ["127.0.0.1:9093:9093"]
    depends_on:
      setup: {condition: service_completed_successfully}

  # It holds the key to the secure sums. In a real study, someone other than the operator runs it: see helper.yaml.
  partner:
    <<: *client
    command: [helper, /shared/partner.kit]
    volumes: [partner:/data, shared:/shared:ro]

  literal:
    <<: *client
    command: [client, /shared/literal.kit, /shared/literal.csv, --threads=1]
    volumes: [literal:/data, shared:/shared]

  wary:
    <<: *client
    command: [client, /shared/wary.kit, /shared/wary.csv, --threads=1]
    volumes: [wary:/data, shared:/shared]

  generous:
    <<: *client
    command: [client, /shared/generous.kit, /shared/generous.csv, --threads=1]
    volumes: [generous:/data, shared:/shared]

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/config/prometheus.yml, --storage.tsdb.path=/prometheus]
    volumes:
      - ./demo/prometheus.yml:/config/prometheus.yml:ro
      - ../prometheus/alerts.yml:/config/alerts.yml:ro
      - shared:/shared:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    depends_on:
      setup: {condition: service_completed_successfully}

  grafana:
    image: grafana/grafana:12.3.1
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/dashboard.json
    volumes:
      - ./demo/grafana-datasource.yml:/etc/grafana/provisioning/datasources/flead.yml:ro
      - ./demo/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/flead.yml:ro
      - ../grafana:/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]

volumes:
  study:
  shared:
  partner:
  literal:
  wary:
  generous:
  prometheus:
