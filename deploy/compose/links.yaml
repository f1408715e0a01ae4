# Adds Caddy to server.yaml, so that annotators can label from a link. In this folder:
#   export COMPOSE_FILE=server.yaml:links.yaml FLEAD_DOMAIN=labels.example.org
#   docker compose up --build --detach
services:
  server:
    environment:
      FLEAD_WEB_URL: https://${FLEAD_DOMAIN:?set it to the host name of the links, such as labels.example.org}
      # The server believes X-Forwarded-For, so it listens only on the network that it shares with Caddy.
      FLEAD_WEB_BIND: flead-links:9094
    networks:
      default: {}
      links: {aliases: [flead-links]}

  caddy:
    image: caddy:2.11.2
    command: [caddy, run, --config, /etc/caddy/Caddyfile]
    environment:
      FLEAD_DOMAIN: ${FLEAD_DOMAIN}
    restart: unless-stopped
    # Port 80 answers the certificate authority's challenge, and sends browsers on to HTTPS.
    ports: ["80:80", "443:443"]
    networks: [public, links]
    # The volume keeps the certificate, of which an authority issues only a few a week.
    volumes: [caddy:/data, ./Caddyfile:/etc/caddy/Caddyfile:ro]
    read_only: true
    tmpfs: [/config]
    cap_drop: [ALL]
    cap_add: [NET_BIND_SERVICE]
    security_opt: ["no-new-privileges:true"]
    logging:
      driver: json-file
      options: {max-size: 10m}

networks:
  public:
  links: {internal: true}

volumes:
  caddy:
