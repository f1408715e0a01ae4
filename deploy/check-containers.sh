#!/usr/bin/env bash
# Builds both images, and runs the Compose commands of docs/deploying.md and the chart's pod under Podman.
# Run it as root after `make install-dev`, with the programs that docs/deploying.md lists. It leaves nothing behind,
# unless FLEAD_CHECK_DIR names a folder in which to keep the images for the next run. Such a run may name its parts.
set -euo pipefail
cd "$(dirname "$0")/.."

source deploy/podman-engine.sh

page_has() { get --user "anyone:$token" localhost:9093/status.json | jq -e "$1"; }

# An annotator outside any container, who comes once.
visit() {
    PYTHONPATH=$checkout_path no_proxy='*' inside "$python" -m flead client "$1.kit" "$1.csv" --once --threads=1 \
        --state-dir state --model-dir "$work/root/model"
}

# The helper, likewise. It registers its key, and opens what is ready.
help_once() {
    PYTHONPATH=$checkout_path no_proxy='*' inside "$python" -m flead helper partner.kit --once --state-dir state
}

# The base image has every wheel that the Dockerfile will ask for.
make_stand_ins() {
    local base=docker.io/library/python:3.11-slim-bookworm root=$work/root torch
    podman image exists "$base" && return
    make_root
    torch=$("$python" -c 'from importlib.metadata import version; print(version("torch"))')
    "$python" -m pip wheel --quiet --wheel-dir "$root/wheels" "torch==$torch" hatchling .
    rm "$root"/wheels/flead-*.whl
    printf '[global]\nno-index = true\nfind-links = /wheels\n' >"$root/etc/pip.conf"
    cp "$(command -v prometheus)" "$root/usr/bin/"
    install -d -o nobody "$root/prometheus"
    import_root "$base"
    printf 'FROM %s\nUSER nobody\nENTRYPOINT ["prometheus"]\n' "$base" |
        podman build --quiet --tag "docker.io/$(grep -o 'prom/prometheus:.*' deploy/compose/compose.yaml)" -f - "$work/docker"
}

demo() {
    local name
    step "The demo, to its export"
    export FLEAD_DEMO_SETTINGS="model=/model rounds=2"
    docker compose up --build --detach server partner literal wary generous prometheus
    token=$(docker compose exec -T server cat /shared/monitor.token)
    eventually page_has '.state == "finished" and .round == 2 and [.holders[].name] == ["partner"]'
    for name in partner literal wary generous; do
        [ "$(podman wait "flead-demo-$name-1")" = 0 ] || fail "$name did not exit with 0"
    done
    is_healthy flead-demo-server-1
    docker compose exec -T server flead export study model
    docker compose cp server:/data/model demo-model
    [ -s demo-model/model.safetensors ] || fail "the export has no weights"

    step "Prometheus, the volumes' owners, and what the images hold"
    scraped() { get localhost:9090/api/v1/query --data-urlencode 'query=flead_round == 2' | jq -e '.data.result[0]'; }
    eventually scraped
    ! get localhost:9093/status.json || fail "the page needs no token"
    for name in study shared partner literal; do
        [ -z "$(find "$(podman volume inspect --format '{{.Mountpoint}}' "flead-demo_$name")" ! -uid 10001)" ] ||
            fail "the volume $name has files of another user"
    done
    ! docker compose exec -T server sh -c 'grep -rF "a stray key" /opt/flead/lib/*/site-packages/flead*' ||
        fail "the image holds a key"
    docker compose down --volumes
}

real_study() {
    local name
    step "A real study, with annotators outside the containers"
    sed 's/flead.example.org/localhost/; /^rounds:/d; /^labels:/d' study.example.yaml >study.yaml
    printf 'labels: [praise, question, complaint]\nmodel: /model\nrounds: 2\nfinal_wait: 0s\n' >>study.yaml
    export COMPOSE_FILE=server.yaml
    docker compose up --build --detach
    eventually is_healthy flead-server-1
    token=$(docker compose exec -T server cat study/certs/monitor.token)
    docker compose exec -T server flead invite study partner --helper --out /tmp/partner.kit
    for name in partner literal wary generous; do
        [ $name = partner ] || docker compose exec -T server flead invite study $name --out /tmp/$name.kit
        (umask 077; docker compose exec -T server cat /tmp/$name.kit >$name.kit)
        docker compose exec -T server rm /tmp/$name.kit
    done
    # The study's address is localhost, which only the host's network leads to.
    echo 'services: {helper: {network_mode: host}}' >on-host.yaml
    partner() { docker compose -f helper.yaml -f on-host.yaml "$@"; }
    partner build
    partner run --rm -T --entrypoint sh helper -c 'umask 077; cat > helper.kit' <partner.kit
    partner up --detach
    eventually is_healthy flead-helper-helper-1
    visit literal

    step "A killed server restarts, and still has the update"
    kill -KILL "$(podman inspect --format '{{.State.Pid}}' flead-server-1)"
    has_restarted() { [ "$(podman inspect --format '{{.RestartCount}}' flead-server-1)" = 1 ]; }
    eventually has_restarted
    eventually page_has '.state == "training" and .open_round.updates == 1'

    step "A backup in the middle of a round, restored to a new volume"
    docker compose stop
    [ "$(podman inspect --format '{{.State.ExitCode}}' flead-server-1)" = 0 ] || fail "SIGTERM did not end it with 0"
    docker compose run --rm -T --entrypoint tar server -czf - study >study.tgz
    tar -tzf study.tgz study/study.json
    docker compose start
    docker compose down --volumes
    docker compose run --rm -T --entrypoint tar server -xzf - <study.tgz
    docker compose up --detach
    eventually page_has '.state == "training" and .open_round.updates == 1'

    step "The client's image finishes the study"
    mkdir laptop && cp wary.kit wary.csv laptop && chown -R 1234:1234 laptop
    podman run --detach --name wary --network host --user 1234:1234 -v "$PWD/laptop:/data" flead-demo-wary client wary.kit wary.csv
    eventually is_healthy wary
    visit generous
    eventually page_has '.round == 1'
    visit literal
    visit generous
    eventually page_has '.state == "finished" and .round == 2'
    [ "$(podman wait wary)" = 0 ] || fail "the client did not exit with 0"
    docker compose exec -T server flead export study model
    docker compose cp server:/data/model model
    [ -s model/model.safetensors ] || fail "the export has no weights"
    partner down --volumes
    docker compose down --volumes
    unset COMPOSE_FILE
}

chart() {
    local name
    step "The chart's pod"
    helm template flead ../helm/flead --set image.repository=docker.io/library/flead-server,image.tag=latest \
        --set 'study.labels={praise,question,complaint},study.address=localhost:9092,study.model=/model' |
        "$python" ../helm/as_pod.py >pod.yaml
    podman kube play pod.yaml
    token=$(podman exec flead-0-server printenv FLEAD_MONITOR_TOKEN)
    eventually get localhost:9093/readyz
    podman exec flead-0-server flead invite /data/study partner --helper --out /tmp/partner.kit
    for name in partner literal wary generous; do
        [ $name = partner ] || podman exec flead-0-server flead invite /data/study $name --out /tmp/$name.kit
        (umask 077; podman exec flead-0-server cat /tmp/$name.kit >$name.kit)
    done
    help_once
    visit literal
    podman pod stop flead-0
    podman pod start flead-0
    eventually page_has '.state == "training" and .open_round.updates == 1'
}

trap clean_up EXIT
step "An engine, and stand-ins for the images that it cannot pull"
start_engine
make_stand_ins
copy_the_checkout
PYTHONPATH=$checkout_path "$python" -m flead split ../../flead/demo/sample.csv . --force --label-column={literal,wary,generous}
for part in ${*:-demo real_study chart}; do "$part"; done
step "All of it works"
