"""Where monitoring listens, who may read it, and the health routes."""

import base64
import re
import signal
import socket
import stat
import sys
from contextlib import suppress

import psutil
import pytest

from flead_server.membership.administration import editing
from flead_server.monitoring.monitor import USUAL
from tests.server.monitoring.network import own_network
from tests.server.monitoring.watching import page_url, request, run
from tests.support.processes import free_port, wait_until

TOKEN = "0123456789abcdef-token"
GUARDED = ("", "metrics", "status.json", "page.json", "page.js")


def basic(credentials):
    return "Basic " + base64.b64encode(credentials.encode()).decode()


def status_of(url):
    with suppress(ConnectionError):
        return request(url).status


def test_by_default_it_is_on_loopback_and_a_taken_port_stops_no_server(scripted_study):
    studies = [scripted_study("ana"), scripted_study("ana", "bo")]
    servers = [study.server() for study in studies]
    assert len({page_url(server) for server in servers}) == 2
    for count, (study, server) in enumerate(zip(studies, servers, strict=True), 1):
        assert f"flead_annotators_invited {count}.0" in request(page_url(server) + "metrics").text
        assert wait_until(lambda study=study: study.status().monitor) == page_url(server)
        ports = [each.laddr for each in psutil.Process(server.popen.pid).net_connections() if each.status == "LISTEN"]
        assert [port.ip.removeprefix("::ffff:") for port in ports] == ["127.0.0.1"] * 2


@pytest.mark.parametrize(("annotators", "is_usual"), [(9092, True), (USUAL.port, False)])
def test_the_usual_port_is_left_to_annotators_who_dial_it(scripted_study, annotators, is_usual):
    with own_network() as inside:
        server = scripted_study(address=f"127.0.0.1:{annotators}").server(prefix=inside)
        assert (page_url(server) == f"http://{USUAL}/") == is_usual


def test_a_port_that_was_asked_for_and_is_taken_is_an_error(scripted_study):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        study = scripted_study(monitor=address)
        assert re.search(f"monitor: .*{address}", study.run("server", study.folder.path).finish(2))


def test_without_a_token_it_is_read_only_and_answers_only_to_loopback_names(scripted_study):
    url = page_url(scripted_study("ana").server())
    for route in GUARDED:
        assert request(url + route, Host="localhost:8000").status == 200
        assert request(url + route, Host="rebound.example").status == 403
        assert request(url + route, Host="[").status == 403
        assert request(url + route, "POST").status == 405
    assert "default-src 'none'" in request(url).headers["content-security-policy"]
    assert request(url + "study.yaml").status == 404


def test_a_token_guards_all_but_the_health_routes(scripted_study):
    server = scripted_study("ana").server(env={"FLEAD_MONITOR_TOKEN": TOKEN})
    url = page_url(server)
    wrong = ["", "Bearer", f"Bearer {TOKEN[:-1]}", "Bearer é", TOKEN, "Basic ?", "Basic é", basic(TOKEN)]
    for route in GUARDED:
        assert [request(url + route, Authorization=value).status for value in wrong] == [401] * len(wrong)
        for right in (f"Bearer {TOKEN}", basic(f"anyone:{TOKEN}")):
            assert request(url + route, Authorization=right, Host="proxy.example").status == 200
    assert request(url + "healthz").text == "ok\n"
    wait_until(lambda: request(url + "readyz").status == 200)
    assert TOKEN not in server.output


def test_a_weak_token_is_refused(scripted_study):
    study = scripted_study()
    server = study.run("server", study.folder.path, env={"FLEAD_MONITOR_TOKEN": "secret"})
    assert re.search(r"FLEAD_MONITOR_TOKEN: .* 16 ", server.finish(2))


@pytest.mark.parametrize("everywhere", ["0.0.0.0:9093", "[::]:9093"])
def test_off_loopback_the_server_makes_a_token_and_keeps_it(scripted_study, everywhere):
    study = scripted_study(monitor=everywhere)
    path = study.folder.certs / "monitor.token"
    with own_network() as inside:

        def answer(route, *flags):
            curl = ["curl", "-s", "--noproxy", "*", "-o", study.path / "body", "-w", "%{http_code}"]
            return int(run(*inside, *curl, *flags, f"http://127.0.0.1:9093/{route}"))

        server = study.server(prefix=inside)
        server.wait_for(f"need the token in {path}")
        token = path.read_text().strip()
        server.kill()
        study.server(prefix=inside)
        assert (answer("healthz"), answer("metrics"), answer("metrics", "--oauth2-bearer", token)) == (200, 401, 200)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_starting_server_is_live_but_not_ready(scripted_study):
    study, address = scripted_study(), f"127.0.0.1:{free_port()}"
    env = {"FLEAD_MONITOR": address}
    check = (sys.executable, "-m", "flead.health", "server")
    with editing(study.folder):
        server = study.run("server", study.folder.path, env=env)
        assert wait_until(lambda: status_of(f"http://{address}/healthz")) == 200
        assert request(f"http://{address}/readyz").status == 503
        assert "not ready" in run(*check, env=env, status=1)
    wait_until(lambda: status_of(f"http://{address}/readyz") == 200)
    run(*check, env=env)
    server.popen.send_signal(signal.SIGTERM)
    server.finish()
    assert "does not answer" in run(*check, env=env, status=1)
