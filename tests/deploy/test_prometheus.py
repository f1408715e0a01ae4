"""The alert rules and the dashboard, against promtool and against a real Prometheus that scrapes a real server."""

import json
import math
import re
import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import urlencode, urlsplit

import pytest
import yaml

from flead_server.membership.administration import revoke
from tests.deploy.containers import DEPLOY
from tests.server.monitoring.watching import metrics, page_url, request, run, tool
from tests.support.processes import free_port, wait_until

ALERTS = DEPLOY / "prometheus" / "alerts.yml"
DASHBOARD = json.loads((DEPLOY / "grafana" / "dashboard.json").read_text())


@contextmanager
def scraping(folder, target):
    """Yields a function that waits until a query has results that are numbers, and returns them."""
    address, config = f"127.0.0.1:{free_port()}", folder / "prometheus.yml"
    job = {"job_name": "flead", "static_configs": [{"targets": [target]}]}
    pace = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config.write_text(json.dumps({"global": pace, "rule_files": [str(ALERTS)], "scrape_configs": [job]}))
    flags = [f"--config.file={config}", f"--storage.tsdb.path={folder / 'data'}", f"--web.listen-address={address}"]

    def results(query):
        with suppress(ConnectionError):
            reply = request(f"http://{address}/api/v1/query?{urlencode({'query': query})}")
            assert reply.status in (200, 503), reply.text
            found = json.loads(reply.text)["data"]["result"] if reply.status == 200 else []
            return [each for each in found if not math.isnan(float(each["value"][1]))]

    with subprocess.Popen([tool("prometheus"), *flags, "--log.level=warn"]) as process:
        try:
            yield lambda query: wait_until(lambda: results(query), lambda: query)
        finally:
            process.kill()


def test_the_rules_pass_their_own_tests():
    run("promtool", "check", "rules", ALERTS)
    run("promtool", "test", "rules", ALERTS.with_name("alerts.test.yml"))


@pytest.mark.slow
def test_every_query_of_the_dashboard_has_data_and_the_alerts_see_real_trouble(scripted_study, tmp_path):
    study = scripted_study("ana", "bo", deadline="0.1s", quorum=3).invite("cy", days=3)
    server = study.server()
    instance = urlsplit(page_url(server)).netloc
    with scraping(tmp_path, instance) as query:
        query("flead_round")
        ana, bo, cy = annotators = [study.scripted(name) for name in ("ana", "bo", "cy")]
        for annotator in annotators:
            annotator.answer(1)
        ana.answer(2)
        cy.answer(2, step=math.nan)
        revoke(study.folder, "bo")
        bo.refusal()

        series, label = re.fullmatch(
            r"label_values\((.+), (\w+)\)", DASHBOARD["templating"]["list"][1]["query"]
        ).groups()
        assert [each["metric"][label] for each in query(series)] == [instance]
        for panel in DASHBOARD["panels"]:
            for target in panel["targets"]:
                found = query(re.sub(r"\$__\w+", "5m", target["expr"].replace("$instance", instance)))
                assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= found[0]["metric"].keys()

        query('ALERTS{alertname="FleadUpdatesRejected", reason="not_finite", alertstate="firing"}')
        query('ALERTS{alertname="FleadCertificateExpiring", certificate="kit", alertstate="firing"}')
        query('ALERTS{alertname="FleadNoQuorum"}')
        rules = {rule["alert"]: rule["expr"] for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]}
        query(rules["FleadRoundStalled"].replace("[6h]", "[3s]").replace("6 * 3600", "3"))
        exported = {name.partition(":")[0] for name in metrics(server)}
        assert set(re.findall(r"flead_\w+", " ".join(rules.values()))) <= exported
        server.kill()
        query(f'ALERTS{{alertname="FleadServerDown", instance="{instance}"}}')
