#!/usr/bin/env bash
# Runs docs/deploying.md's study with links under Podman: Caddy, the server, a helper, and three senders over HTTPS.
# It needs what check-containers.sh needs, and caddy. To be quick, it skips the Dockerfile's pip stage: the containers
# mount the packages of `make install-dev`. So give it a FLEAD_CHECK_DIR of its own, if any.
set -euo pipefail
cd "$(dirname "$0")/.."
source deploy/podman-engine.sh

# For this name, Caddy issues the certificate from a CA of its own.
export COMPOSE_FILE=server.yaml:links.yaml:mounts.yaml FLEAD_DOMAIN=localhost

server() { docker compose exec -T server "$@"; }
partner() { docker compose -f helper.yaml -f helper-mounts.yaml "$@"; }
status_has() { server flead status study --json | jq -e "$1"; }
code_of() { inside curl --silent --noproxy '*' --cacert root.crt --output /dev/null --write-out '%{http_code}\n' "$@" || true; }
expect() { [ "$(code_of "${@:2}")" = "$1" ] || fail "no $1 from ${*:2}"; }

make_images() {
    local base=localhost/flead-base target
    podman image exists $base && return
    make_root
    cp "$(command -v caddy)" "$work/root/usr/bin/"
    chroot "$work/root" python3 -m venv --without-pip /opt/flead
    printf '#!/bin/sh\nexec python -m flead "$@"\n' | install /dev/stdin "$work/root/opt/flead/bin/flead"
    import_root $base
    printf 'FROM %s\nENV XDG_CONFIG_HOME=/config XDG_DATA_HOME=/data\n' $base |
        podman build --quiet --tag "docker.io/library/$(grep -o 'caddy:[0-9.]\+' deploy/compose/links.yaml)" -f - "$work/docker"
    for target in server client; do
        sed -n '/^ARG BASE/p; /AS runtime/,$ {/^COPY --from=build/!p}' Dockerfile |
            podman build --quiet --format docker --build-arg BASE=$base --target $target --tag docker.io/library/flead-$target -f - "$work/docker"
    done
}

mount_the_packages() {
    local packages mounts
    packages=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
    mounts="environment: {PYTHONPATH: '$checkout_path$packages'},
        volumes: ['$work/checkout:$work/checkout:ro', '$packages:$packages:ro']"
    echo "services: {server: {$mounts}}" >mounts.yaml
    # The study's address is localhost, which only the host's network leads to.
    echo "services: {helper: {$mounts, network_mode: host}}" >helper-mounts.yaml
}

start_the_study() {
    step "The server, Caddy and a helper"
    printf 'labels: [good, bad, so-so]\naddress: localhost:9092\nmodel: /model\nhas_texts: true\n' >study.yaml
    docker compose up --detach
    eventually server test -e study/study.yaml
    PYTHONPATH=$checkout_path "$python" -c 'from tests.support.tiny import labelled; print("text", *dict(labelled(30)), sep="\n")' |
        server sh -c 'cat > /tmp/texts.csv'
    server flead add study /tmp/texts.csv
    server flead invite study partner --helper --out /tmp/partner.kit
    server cat /tmp/partner.kit | partner run --rm -T --entrypoint sh helper -c 'umask 077; cat > helper.kit'
    partner up --detach
    eventually docker compose exec -T caddy test -e /data/caddy/pki/authorities/local/root.crt
    docker compose exec -T caddy cat /data/caddy/pki/authorities/local/root.crt >root.crt
}

check_the_proxy() {
    local address
    step "Caddy's logs and limits, and the server's port"
    # The study has no link yet, so the port is closed, and Caddy logs an error.
    expect 502 'https://localhost/?PROLIFIC_PID=worker-17'
    crowd=$(server flead signup study | tail -n 1)
    [[ $crowd == 'https://localhost/?signup='* ]] || fail "the sign-up address is $crowd"
    eventually get --cacert root.crt "$crowd&PROLIFIC_PID=worker-17"
    expect 308 http://localhost/
    expect 431 --http1.1 --header "Padding: $(printf '%040000d' 0)" https://localhost/
    expect 413 --oauth2-bearer "${crowd#*=}" --data "$(printf '%020000d' 0)" https://localhost/api/signup
    docker compose logs >logs.txt 2>&1
    grep -q '"status":502' logs.txt || fail "Caddy did not log its error"
    ! grep worker-17 logs.txt || fail "a log has the worker's id"

    expect 000 http://localhost:9094/
    address=$(podman inspect --format '{{.NetworkSettings.Networks.flead_default.IPAddress}}' flead-server-1)
    expect 200 "http://$address:9093/healthz"
    expect 000 "http://$address:9094/"
    address=$(podman inspect --format '{{.NetworkSettings.Networks.flead_links.IPAddress}}' flead-server-1)
    reaches_it() {
        podman run --rm --network "$1" localhost/flead-base \
            python3 -c "import socket, sys; s = socket.socket(); s.settimeout(2); sys.exit(s.connect_ex(('$address', 9094)))"
    }
    reaches_it flead_links
    ! reaches_it flead_default || fail "a container on another network reaches the links' port"
}

label() {
    local own number
    step "Two sign-ups and a personal link send, and the study makes its model"
    own=$(server flead invite study ana --link | tail -n 1)
    SSL_CERT_FILE=root.crt PYTHONPATH=$checkout_path no_proxy='*' inside "$python" -m tests.deploy.senders "$own" "$crowd" "$crowd"
    server flead close study --yes
    eventually status_has '.one_visit.answers == 90'
    server flead status study
    server flead export study model
    docker compose cp server:/data/model model
    [ -s model/model.safetensors ] || fail "the export has no weights"

    step "The link outlives a restart of the server alone, and new containers"
    link_works() { get --cacert root.crt --oauth2-bearer "${own#*#}" https://localhost/api/state; }
    docker compose restart server
    eventually link_works
    docker compose down
    docker compose up --detach
    eventually link_works

    step "The rate limit goes by the address that Caddy sees, whatever the caller claims"
    for number in $(seq 100); do code_of --header "X-Forwarded-For: 192.0.2.$number" https://localhost/api/state; done >codes.txt
    grep -q 429 codes.txt || fail "no request was limited"
}

trap clean_up EXIT
step "An engine, and stand-ins for the images that it cannot pull"
start_engine
make_images
copy_the_checkout
mount_the_packages
start_the_study
check_the_proxy
label
step "All of it works"
