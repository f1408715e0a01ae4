# Sourced by check-containers.sh, from the repository's root. It gives `docker` and `podman` an engine of their own under
# $work, in a network namespace that reaches nothing. No image is pulled: stand-ins are built under the images' names.

network=flead-check-$$
export CONTAINERS_CONF=$work/containers.conf CONTAINERS_STORAGE_CONF=$work/storage.conf
export DOCKER_HOST=unix://$work/engine.sock DOCKER_CONFIG=$work/docker
# Podman's API has the classic builder alone.
export DOCKER_BUILDKIT=0

inside() { nsenter "--net=/run/netns/$network" "$@"; }
podman() { inside podman "$@"; }
docker() { shift; docker-compose "$@"; }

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

# Debian with Python, a tiny model, and every wheel that the Dockerfile will ask for.
make_root() {
    local root=$work/root torch
    [ -e "$root/usr/bin/python3" ] ||
        debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates bookworm "$root" >/dev/null
    torch=$("$python" -c 'from importlib.metadata import version; print(version("torch"))')
    "$python" -m pip wheel --quiet --wheel-dir "$root/wheels" "torch==$torch" hatchling .
    rm "$root"/wheels/flead-*.whl
    printf '[global]\nno-index = true\nfind-links = /wheels\n' >"$root/etc/pip.conf"
    "$python" -c 'import sys, pathlib, tests.support.tiny as t; t.save_encoder(pathlib.Path(sys.argv[1]))' "$root/model"
    chmod -R a+rX "$root/model"
    cp "$(command -v prometheus)" "$root/usr/bin/"
    install -d -o nobody "$root/prometheus"
}

make_stand_ins() {
    local base=docker.io/library/python:3.11-slim-bookworm
    podman image exists "$base" && return
    make_root
    tar -C "$work/root" -c . | podman import --quiet --change 'ENV PATH=/usr/sbin:/usr/bin' - "$base"
    printf 'FROM %s\nUSER nobody\nENTRYPOINT ["prometheus"]\n' "$base" |
        podman build --quiet --tag "docker.io/$(grep -o 'prom/prometheus:.*' deploy/compose/compose.yaml)" -f - "$work/docker"
}

start_engine() {
    configure_engine
    ip netns add "$network"
    ip -n "$network" link set lo up
    make_stand_ins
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
