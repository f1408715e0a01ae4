# Sourced by the check-*.sh scripts, from the repository's root. It gives `docker` and `podman` an engine of their own
# under $work, in a network namespace that reaches nothing. No image is pulled: stand-ins are built under their names.

work=${FLEAD_CHECK_DIR:-$(mktemp -d)}
python=${PYTHON:-$PWD/.venv/bin/python}
here=$work/checkout/deploy/compose
network=flead-check-$$
export CONTAINERS_CONF=$work/containers.conf CONTAINERS_STORAGE_CONF=$work/storage.conf
export DOCKER_HOST=unix://$work/engine.sock DOCKER_CONFIG=$work/docker
# Podman's API has the classic builder alone.
export DOCKER_BUILDKIT=0

inside() { nsenter "--net=/run/netns/$network" "$@"; }
podman() { inside podman "$@"; }
docker() { shift; docker-compose "$@"; }

step() { printf '\n== %s (%s s)\n' "$*" "$SECONDS"; }
fail() { echo "Failed: $*" >&2; exit 1; }
get() { inside curl --silent --fail --noproxy '*' "$@"; }
is_healthy() { podman healthcheck run "$1"; }

eventually() {
    local end=$((SECONDS + 600))
    until "$@" >/dev/null 2>&1; do
        [ "$SECONDS" -lt "$end" ] || fail "$* never came true"
        sleep 2
    done
}

configure_engine() {
    mkdir -p "$work/docker" "$work/networks"
    echo {} >"$DOCKER_CONFIG/config.json"
    cat >"$CONTAINERS_CONF" <<END
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
log_driver = "k8s-file"
http_proxy = false
[network]
network_backend = "netavark"
network_config_dir = "$work/networks"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
tmp_dir = "$work/tmp"
image_default_format = "v2s2"
END
    printf '[storage]\ndriver = "overlay"\ngraphroot = "%s"\nrunroot = "%s"\n' "$work/storage" "$work/run" \
        >"$CONTAINERS_STORAGE_CONF"
}

# Debian with Python and a tiny model.
make_root() {
    local root=$work/root
    [ -e "$root/usr/bin/python3" ] ||
        debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates bookworm "$root" >/dev/null
    "$python" -c 'import sys, pathlib, tests.support.tiny as t; t.save_encoder(pathlib.Path(sys.argv[1]))' "$root/model"
    chmod -R a+rX "$root/model"
}

import_root() { tar -C "$work/root" -c . | podman import --quiet --change 'ENV PATH=/usr/sbin:/usr/bin' - "$1"; }

start_engine() {
    configure_engine
    ip netns add "$network"
    ip -n "$network" link set lo up
    nsenter "--net=/run/netns/$network" podman system service --time 0 "$DOCKER_HOST" &
    service=$!
    until [ -S "$work/engine.sock" ]; do sleep 0.2; done
}

stop_engine() {
    podman pod rm --all --force --time 0 >/dev/null || true
    podman rm --all --force --time 0 >/dev/null || true
    podman volume rm --all --force >/dev/null || true
    podman network prune --force >/dev/null || true
    [ -z "${service:-}" ] || { kill "$service"; wait "$service"; } || true
    ip netns delete "$network"
    rm -f "$work/engine.sock"
}

clean_up() {
    local status=$? name
    [ "$status" -eq 0 ] || for name in $(podman ps --all --format '{{.Names}}'); do podman logs --names --tail 15 "$name"; done
    stop_engine
    [ -n "${FLEAD_CHECK_DIR:-}" ] || rm -rf --one-file-system "$work"
}

copy_the_checkout() {
    local name
    rm -rf "$work/checkout" && mkdir "$work/checkout"
    git ls-files -z --cached --others --exclude-standard | tar --null -T - --ignore-failed-read -c | tar -x -C "$work/checkout"
    for name in ana.kit flead/ana.kit server/flead_server/server.pem; do echo "a stray key" >"$work/checkout/$name"; done
    checkout_path=$(printf "$work/checkout/%s:" . common client server lab)
    cd "$here"
}
