# A helper, for a partner to run on a machine that the study's operator cannot reach into. In this folder:
#   export COMPOSE_FILE=helper.yaml
#   docker compose build
#   docker compose run --rm -T --entrypoint sh helper -c 'umask 077; cat > helper.kit' < partner.kit
#   docker compose up --detach
name: flead-helper

services:
  helper:
    build: {context: ../.., target: client}
    image: flead-client
    pull_policy: never
    command: [helper, helper.kit]
    # It exits when the study is over. Started again, it is there if a new batch or a withdrawal reopens the study.
    restart: unless-stopped
    # The kit, the key, and the record of the sums that it has opened.
    volumes: [data:/data]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    logging:
      driver: json-file
      options: {max-size: 10m}

volumes:
  data:
