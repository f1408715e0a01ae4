"""Turns the rendered chart into what `podman kube play` can run, which is a pod and not a StatefulSet."""

import base64
import sys

import yaml

documents = list(filter(None, yaml.safe_load_all(sys.stdin)))
(workload,) = (each for each in documents if each["kind"] == "StatefulSet")
name, spec = f"{workload['metadata']['name']}-0", workload["spec"]["template"]["spec"]
claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **workload["spec"]["volumeClaimTemplates"][0]}
claim["metadata"]["name"] = f"data-{name}"
spec["volumes"].append({"name": "data", "persistentVolumeClaim": {"claimName": f"data-{name}"}})
for port in spec["containers"][0]["ports"]:
    port |= {"hostIP": "127.0.0.1", "hostPort": port["containerPort"]}
# Podman 4.3 cannot read a variable from a Secret that it is given as YAML.
secrets = {each["metadata"]["name"]: each["data"] for each in documents if each["kind"] == "Secret"}
for variable in spec["containers"][0]["env"]:
    if source := variable.pop("valueFrom", {}).get("secretKeyRef"):
        variable["value"] = base64.b64decode(secrets[source["name"]][source["key"]]).decode()
pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
yaml.safe_dump_all([*(each for each in documents if each["kind"] == "ConfigMap"), claim, pod], sys.stdout)
