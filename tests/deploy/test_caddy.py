"""The Compose file for links, and its Caddyfile in a real Caddy."""

import sys
from pathlib import Path

from tests.deploy.containers import Spec, machine
from tests.deploy.test_compose import COMPOSE, services
from tests.server.monitoring.watching import run, tool
from tests.support.processes import wait_until

# In the server's place: it reads a body of any size, and answers with the caller that it was told of.
ECHO = """
import http.server, sys

class Echo(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        size = int(self.headers["Content-Length"])
        if len(self.rfile.read(size)) == size:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.headers["X-Forwarded-For"].encode())

host, port = sys.argv[1].split(":")
http.server.HTTPServer((host, int(port)), Echo).serve_forever()
"""


def with_links():
    return services("server.yaml", "links.yaml", FLEAD_DOMAIN="localhost")


def test_the_server_answers_links_only_on_the_network_that_it_shares_with_caddy():
    found = with_links()
    server, caddy = found["server"], found["caddy"]
    [shared] = server["networks"].keys() & caddy["networks"].keys()
    host, port = server["environment"]["FLEAD_WEB_BIND"].split(":")
    assert server["networks"][shared]["aliases"] == [host]
    assert int(port) not in [each["target"] for each in server["ports"]]
    assert [each["target"] for each in caddy["ports"]] == [80, 443]
    assert server["environment"]["FLEAD_WEB_URL"] == "https://localhost"


def test_compose_asks_for_the_domain():
    files = ("-f", COMPOSE / "server.yaml", "-f", COMPOSE / "links.yaml")
    assert "FLEAD_DOMAIN" in run("env", "FLEAD_DOMAIN=", tool("docker-compose"), *files, "config", status=1)


def test_caddy_limits_a_body_names_the_true_caller_and_logs_no_worker(tmp_path):
    found = with_links()
    service, bind = found["caddy"], found["server"]["environment"]["FLEAD_WEB_BIND"]
    with machine(tmp_path, [bind.split(":")[0]], Path(tool("caddy")).resolve().parent) as host:
        mounts = [(host.volume("data"), "/data", False), (COMPOSE / "Caddyfile", "/config/Caddyfile", True)]
        env = service["environment"] | {"XDG_DATA_HOME": "/data", "XDG_CONFIG_HOME": "/config"}
        caddy = host.start(Spec(command=["caddy", "run", "--config=/config/Caddyfile"], env=env, mounts=mounts))
        root = host.volume("data") / "caddy/pki/authorities/local/root.crt"

        def post(size):
            (tmp_path / "body").write_bytes(bytes(size))
            flags = ("--cacert", root, "--no-fail", "-w", " %{http_code}", "-H", "X-Forwarded-For: 192.0.2.1")
            return host.get("https://localhost/?workerId=worker-17", "-4", *flags, "--data-binary", f"@{tmp_path}/body")

        wait_until(lambda: post(1) == " 502", lambda: caddy.output)
        host.start(Spec(command=[sys.executable, "-c", ECHO, bind]))
        wait_until(lambda: post(1) == "127.0.0.1 200", lambda: caddy.output)
        assert (post(16_000_000), post(16_000_001)) == ("127.0.0.1 200", " 413")
        log = caddy.stop()
    assert '"status":502' in log
    assert "worker-17" not in log and "127.0.0.1" not in log
