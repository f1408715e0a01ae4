"""The Helm chart: rendered, installed into a real API server, and its container run in a stand-in."""

import base64
import json
import re
import shlex
from dataclasses import replace

import pytest
import yaml

from flead_client.wording import OVER
from flead_common.study.schema import build
from flead_common.study.settings import Settings
from flead_server.storage.study_file import read_settings
from tests.deploy.cluster import cluster
from tests.deploy.containers import DEPLOY, image, machine
from tests.server.monitoring.watching import run
from tests.support.processes import wait_until
from tests.support.tiny import LABELS, labelled, write_labels

CHART = DEPLOY / "helm" / "flead"
STUDY = {"labels": list(LABELS), "address": "flead.example.org:9092"}
LEAST = {"image": {"repository": "flead-server"}, "study": STUDY, "persistence": {"storageClass": "fast"}}
PROXY = [{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "traefik"}}}]
LINKS = {
    "study": STUDY | {"web_url": "https://Labels.example.org:8443/"},
    "links": {"enabled": True},
    "networkPolicy": {"linksFrom": PROXY},
}
EVERYTHING = {
    "image": {"repository": "flead-server", "tag": "1", "pullSecrets": [{"name": "pull"}]},
    "service": {"type": "NodePort", "nodePort": 30092, "annotations": {"a": "b"}},
    "tlsRoute": {"enabled": True, "parentRefs": [{"name": "gateway"}]},
    "ingress": {"enabled": True},
    "monitoring": {"serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}}},
    "networkPolicy": {"annotatorsFrom": [{"namespaceSelector": {}}]},
    "extraEnv": [{"name": "HF_HUB_OFFLINE", "value": "1"}],
    "podAnnotations": {"a": "b"},
    "nodeSelector": {"disk": "ssd"},
    "tolerations": [{"operator": "Exists"}],
}


def template(values, status=0):
    return run("helm", "template", "flead", CHART, "-f", "-", input=json.dumps(LEAST | values), status=status)


def rendered(values):
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in yaml.safe_load_all(template(values)) if each}


def test_the_chart_passes_a_strict_lint():
    run("helm", "lint", "--strict", CHART, "-f", "-", input=json.dumps(LEAST | EVERYTHING | LINKS))


@pytest.mark.parametrize(
    ("values", "place"),
    [
        ({"study": {}}, "address"),
        ({"study": STUDY | {"labels": [True, False]}}, "labels"),
        ({"study": STUDY | {"monitor": "127.0.0.1:1"}}, "monitor"),
        ({"replicas": 2}, "replicas"),
        ({"tlsRoute": {"enabled": True}}, "parentRefs"),
        ({"study": STUDY | {"address": "127.0.0.1:443"}, "ingress": {"enabled": True}}, "routes by host name"),
        (LINKS | {"study": STUDY}, "study.web_url"),
        (LINKS | {"study": STUDY | {"web_url": "https://example.org/labels"}}, "with no path"),
        (LINKS | {"networkPolicy": {}}, "linksFrom"),
    ],
)
def test_a_mistake_in_the_values_is_named(values, place):
    assert place in template(values, status=1)


def test_settings_reach_the_server_as_they_were_given(tmp_path):
    study = STUDY | {"labels": ["yes", "01", "<b>é: #", "{{ x }}"], "learning_rate": 3e-7, "seed": 12_000_000}
    (tmp_path / "study.yaml").write_text(rendered({"study": study})["ConfigMap/flead"]["data"]["study.yaml"], "utf-8")
    assert read_settings(tmp_path / "study.yaml") == build(Settings, study)


def test_the_monitoring_port_is_scraped_and_not_published():
    found = rendered(EVERYTHING | {"networkPolicy": {"monitoringFrom": []}})
    assert [port["targetPort"] for port in found["Service/flead"]["spec"]["ports"]] == ["annotators"]
    assert [rule["ports"][0]["port"] for rule in found["NetworkPolicy/flead"]["spec"]["ingress"]] == [9092]
    monitor = found["ServiceMonitor/flead"]["spec"]
    [service] = [
        each
        for each in found.values()
        if each["kind"] == "Service"
        and monitor["selector"]["matchLabels"].items() <= each["metadata"]["labels"].items()
    ]
    [endpoint] = monitor["endpoints"]
    secret = endpoint["authorization"]["credentials"]
    assert (endpoint["port"], service["metadata"]["labels"][monitor["jobLabel"]]) == ("monitor", "flead")
    assert service["spec"]["ports"][0]["name"] == "monitor"
    assert secret["key"] in found[f"Secret/{secret['name']}"]["data"]


def test_links_are_off_by_default():
    assert "9094" not in template({})


def test_links_lead_from_an_ingress_with_tls_to_a_port_that_only_its_controller_reaches():
    found = rendered(LINKS | {"service": {"type": "LoadBalancer"}})
    ingress, [container] = (
        found["Ingress/flead-links"]["spec"],
        found["StatefulSet/flead"]["spec"]["template"]["spec"]["containers"],
    )
    [rule] = ingress["rules"]
    assert ingress["tls"] == [{"hosts": [rule["host"]], "secretName": "flead-links-tls"}]
    assert rule["host"] == "labels.example.org"
    backend = rule["http"]["paths"][0]["backend"]["service"]
    service = found[f"Service/{backend['name']}"]["spec"]
    [port] = service["ports"]
    assert port["name"] == backend["port"]["name"] and "type" not in service
    [number] = [each["containerPort"] for each in container["ports"] if each["name"] == port["targetPort"]]
    assert {"name": "FLEAD_WEB_BIND", "value": f"[::]:{number}"} in container["env"]
    rules = found["NetworkPolicy/flead"]["spec"]["ingress"]
    assert [each["from"] for each in rules if each["ports"][0]["port"] == number] == [PROXY]


def open_definition(group, kind):
    """Lets the API server store a kind that another project defines. It checks nothing of its fields."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    plural, versions = f"{kind.lower()}s", [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": versions,
        },
    }


@pytest.mark.slow
def test_an_api_server_admits_the_chart_under_the_restricted_profile(tmp_path):
    with cluster(tmp_path) as there:
        there("kubectl", "create", "namespace", "study")
        there("kubectl", "label", "namespace", "study", "pod-security.kubernetes.io/enforce=restricted")
        for kind in [("gateway.networking.k8s.io", "TLSRoute"), ("monitoring.coreos.com", "ServiceMonitor")]:
            there("kubectl", "create", "-f", "-", input=json.dumps(open_definition(*kind)))
        there("kubectl", "wait", "--for=condition=established", "crd", "--all")
        dry_run = ("kubectl", "apply", "--dry-run=server", "--validate=strict", "-f", "-")
        tokens, checksums = set(), set()
        for values in ({}, EVERYTHING, {"maintenance": True}, LINKS):
            there(*dry_run, input=template(values))
            there("helm", "upgrade", "--install", "flead", CHART, "-f", "-", input=json.dumps(LEAST | values))
            tokens.add(there("kubectl", "get", "secret", "flead-monitor", "-o", "jsonpath={.data.token}"))
            # The profile is enforced on pods alone, and no controller runs here to make one.
            pod = json.loads(there("kubectl", "get", "statefulset", "flead", "-o", "json"))["spec"]["template"]
            checksums.add(pod["metadata"]["annotations"]["checksum/study"])
            pod |= {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "flead-0"}}
            pod["spec"]["volumes"].append({"name": "data", "persistentVolumeClaim": {"claimName": "data-flead-0"}})
            there(*dry_run, input=json.dumps(pod))
        assert (len(tokens), len(checksums)) == (1, 2)
        del pod["spec"]["securityContext"]
        assert "violates PodSecurity" in there(*dry_run, input=json.dumps(pod), status=1)


@pytest.mark.slow
def test_the_pod_runs_a_study_by_the_chart_s_notes_and_stays_up(tmp_path, tiny_model):
    values = {"study": STUDY | {"model": str(tiny_model), "rounds": 1}}
    found = rendered(values)
    [container] = found["StatefulSet/flead"]["spec"]["template"]["spec"]["containers"]
    notes = run("helm", "install", "flead", CHART, "--dry-run=client", "-f", "-", input=json.dumps(LEAST | values))
    invite, read_kit, remove_kit, export = map(shlex.split, re.findall(r"exec flead-0 -- ([^>\n]+)", notes))
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    [variable] = container["env"]
    source = variable["valueFrom"]["secretKeyRef"]
    token = base64.b64decode(found[f"Secret/{source['name']}"]["data"][source["key"]]).decode()
    with machine(tmp_path, ["flead.example.org", "pod"], tiny_model) as host:
        for name, text in found["ConfigMap/flead"]["data"].items():
            (host.volume("config") / name).write_text(text)
        mounts = [
            (host.volume(each["name"]), each["mountPath"], "readOnly" in each) for each in container["volumeMounts"]
        ]
        base = image("server")
        pod = host.start(
            replace(base, command=container["args"], env=base.env | {variable["name"]: token}, mounts=mounts)
        )

        def passes(probe):
            asked = container[probe]["httpGet"]
            return host.get(f"http://pod:{ports[asked['port']]}{asked['path']}")

        wait_until(lambda: passes("startupProbe"), lambda: pod.output)

        def join(name, *flags, **command):
            pod.exec(*(name if word == "NAME" else word for word in invite), *flags)
            (host.volume(name) / "annotator.kit").write_text(pod.exec(*read_kit))
            pod.exec(*remove_kit)
            write_labels(host.volume(name) / "labels.csv", labelled(40, name))
            return host.start(replace(image("client"), mounts=[(host.volume(name), "/data", False)], **command))

        assert "add --helper" in notes
        helper = join("partner", "--helper", command=["helper", "annotator.kit"])
        for each in [*map(join, ("ana", "bo", "cy")), helper]:
            assert OVER in each.finish()
        pod.exec(*export)
        assert (host.volume("tmp") / "model" / "model.safetensors").is_file()
        assert passes("livenessProbe") and passes("readinessProbe")
        assert 'flead_state{state="finished"} 1' in host.get("http://pod:9093/metrics", "--oauth2-bearer", token)
        assert json.loads(pod.stop().splitlines()[0])["event"] == "created"
