"""A study across network namespaces with delay, loss and a partition. It must end on the model that loopback gives.

    sudo python -m benchmarks.bad_network

It needs Linux, with iproute2, iputils-ping, nftables, vde-switch and vde-wirefilter (for delay on a kernel without
netem). Every address that it uses lies in namespaces that it creates, and removes afterwards.
"""

import json
import os
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.chaos import NAMES, run_to_the_end
from tests.support.processes import wait_until
from tests.support.study import Study
from tests.support.tiny import save_encoder

SERVER, CLIENTS = f"flead-server-{os.getpid()}", f"flead-clients-{os.getpid()}"
SERVER_IP, CLIENTS_IP = "10.77.0.1", "10.77.0.2"
DELAY, LOSS_PERCENT, PARTITION_SECONDS = "50+10", 3, 90
SETTINGS = {"privacy": "plain", "rounds": 12, "lora_rank": 64, "final_wait": "5m"}


def inside(namespace):
    return ["ip", "netns", "exec", namespace]


def run(namespace, command, **options):
    return subprocess.run([*inside(namespace), *command.split()], check=True, capture_output=True, text=True, **options)


def drop(percent):
    rule = "drop" if percent == 100 else f"numgen random mod 100 < {percent} drop"
    for namespace in (SERVER, CLIENTS):
        chain = f"chain input {{ type filter hook input priority 0; iifname != lo {rule}; }}"
        run(namespace, "nft -f -", input=f"flush ruleset\ntable ip faults {{\n{chain}\n}}\n")


@contextmanager
def two_hosts(work):
    """They are joined by two tap devices, with a wire between them that delays every frame."""
    with ExitStack() as undo:
        for namespace in (SERVER, CLIENTS):
            subprocess.run(["ip", "netns", "add", namespace], check=True)
            undo.callback(subprocess.run, ["ip", "netns", "delete", namespace])
        for tap in ("near", "far"):
            run(SERVER, f"ip tuntap add {tap} mode tap")
        switch = work / "switch"
        for command in (f"vde_switch --hub --tap near --sock {switch}", f"wirefilter -v {switch}:tap://far -d {DELAY}"):
            process = subprocess.Popen(
                [*inside(SERVER), *command.split()], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
            )
            undo.callback(process.kill)
            wait_until((switch / "ctl").exists)
        # wirefilter must have opened its tap before the tap moves away.
        time.sleep(2)
        run(SERVER, f"ip link set far netns {CLIENTS}")
        for namespace, tap, address in ((SERVER, "near", SERVER_IP), (CLIENTS, "far", CLIENTS_IP)):
            for command in ("link set lo up", f"address add {address}/24 dev {tap}", f"link set {tap} up"):
                run(namespace, f"ip {command}")
        yield


def disturbed(study):
    drop(LOSS_PERCENT)
    ping = run(CLIENTS, f"ping -q -c 200 -i 0.05 {SERVER_IP}").stdout.splitlines()[-2:]
    server = study.server(prefix=inside(SERVER))
    clients = [study.client(name, prefix=inside(CLIENTS)) for name in NAMES]
    study.wait_for_round(4)
    drop(100)
    time.sleep(PARTITION_SECONDS)
    during = study.status()
    drop(LOSS_PERCENT)
    for process in (server, *clients):
        process.finish(patience=1800)
    facts = {"ping": ping, "partition_at_round": during.round, "connections": len(study.audit("connected"))}
    return study.store.open(study.settings.rounds), facts


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        model = save_encoder(work / "model")
        with two_hosts(work), Study(work / "far", model, address=f"{SERVER_IP}:9092", **SETTINGS) as study:
            last, facts = disturbed(study.invite(*NAMES))
        with Study(work / "near", model, **SETTINGS) as study:
            is_same = run_to_the_end(study.invite(*NAMES)).hash == last.hash
    print(json.dumps({**facts, "update_kb": last.weights.size // 1000, "same_bits": is_same}))
    raise SystemExit(not is_same)
