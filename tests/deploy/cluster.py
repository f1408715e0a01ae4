"""A real Kubernetes API server, with no nodes: it validates, admits and stores, and runs nothing."""

import json
import secrets
import subprocess
from contextlib import ExitStack, contextmanager

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.server.monitoring.network import own_network
from tests.server.monitoring.watching import run, tool
from tests.support.processes import wait_until


def _credentials(folder):
    token, key = secrets.token_hex(16), ec.generate_private_key(ec.SECP256R1())
    form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    (folder / "accounts.key").write_bytes(key.private_bytes(*form))
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    cluster = {"server": "https://127.0.0.1:6443", "certificate-authority": str(folder / "apiserver.crt")}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin", "namespace": "study"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(config))


@contextmanager
def cluster(folder):
    """Yields a function that runs kubectl or helm there."""
    _credentials(folder)
    api_server = [
        *(tool("kube-apiserver"), "--etcd-servers=http://127.0.0.1:2379", f"--cert-dir={folder}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        *("--token-auth-file=tokens.csv", "--service-account-issuer=https://localhost"),
        *("--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key"),
        # No controller runs that would make the namespace's default account.
        "--disable-admission-plugins=ServiceAccount",
    ]
    env = {"KUBECONFIG": str(folder / "kubeconfig"), "HOME": str(folder)}
    with own_network() as inside, ExitStack() as parts:
        log = parts.enter_context((folder / "log").open("wb"))
        for command in ([tool("etcd")], api_server):
            process = parts.enter_context(subprocess.Popen([*inside, *command], cwd=folder, stdout=log, stderr=log))
            parts.callback(process.kill)
        ready = [*inside, tool("kubectl"), "get", "--raw=/readyz"]
        wait_until(
            lambda: not subprocess.run(ready, env=env, capture_output=True).returncode, (folder / "log").read_text
        )
        yield lambda name, *arguments, **options: run(*inside, tool(name), *arguments, env=env, **options)
