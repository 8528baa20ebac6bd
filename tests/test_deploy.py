"""The deployment files conform to their schemas and expose no unauthenticated service."""

import json
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import jsonschema
import pytest
import yaml

ROOT_DIRECTORY = Path(__file__).parents[1]
DEPLOY_DIRECTORY = ROOT_DIRECTORY / "deploy"


def read_documents(name):
    return list(yaml.safe_load_all((DEPLOY_DIRECTORY / name).read_text()))


def forbid_unknown_keys(schema):
    """Return a stricter schema, since a Kubernetes custom resource definition accepts misspelled keys."""
    if not isinstance(schema, dict):
        return schema
    strict_schema = {key: forbid_unknown_keys(value) for key, value in schema.items()}
    if strict_schema.get("type") == "object" and "properties" in strict_schema:
        strict_schema.setdefault("additionalProperties", False)
    return strict_schema


@pytest.fixture(scope="module")
def ray_cluster_schema(data_directory):
    text = (data_directory.parent / "schemas" / "ray.io_rayclusters.yaml").read_text()
    definition = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    [version] = [version for version in definition["spec"]["versions"] if version["name"] == "v1"]
    return forbid_unknown_keys(version["schema"]["openAPIV3Schema"])


@pytest.mark.slow
def test_kuberay_files_conform_to_the_schema(ray_cluster_schema):
    [cluster] = read_documents("kuberay/cluster.yaml")
    validator = jsonschema.Draft4Validator(ray_cluster_schema)
    validator.validate(cluster)
    assert not validator.is_valid(cluster | {"spec": cluster["spec"] | {"misspelledKey": {}}})

    _, redis_stateful_set = read_documents("kuberay/redis.yaml")
    pod_schema = ray_cluster_schema["properties"]["spec"]["properties"]["headGroupSpec"]["properties"]["template"]
    jsonschema.Draft4Validator(pod_schema).validate(redis_stateful_set["spec"]["template"])


def test_kuberay_cluster_is_private_and_scales_from_zero_workers():
    [cluster] = read_documents("kuberay/cluster.yaml")
    spec = cluster["spec"]
    assert spec["authOptions"]["mode"] == "token"
    assert spec["headGroupSpec"]["serviceType"] == "ClusterIP"
    assert spec["enableInTreeAutoscaling"]
    assert spec["workerGroupSpecs"][0]["minReplicas"] == 0


def test_kuberay_cluster_declares_the_pinned_ray_version():
    [cluster] = read_documents("kuberay/cluster.yaml")
    assert f"ray=={cluster['spec']['rayVersion']}\n" in (ROOT_DIRECTORY / "constraints.txt").read_text()


def test_kuberay_redis_is_durable_and_private():
    service, stateful_set = read_documents("kuberay/redis.yaml")
    [container] = stateful_set["spec"]["template"]["spec"]["containers"]
    [volume_claim] = stateful_set["spec"]["volumeClaimTemplates"]
    arguments = " ".join(container["args"])
    assert "--appendonly yes --appendfsync always --maxmemory-policy noeviction --requirepass" in arguments
    assert container["volumeMounts"][0]["name"] == volume_claim["metadata"]["name"]
    assert service["spec"]["type"] == "ClusterIP"


def test_launcher_file_conforms_to_the_schema():
    [launcher] = read_documents("launcher.yaml")
    schema_file = distribution("ray").locate_file("ray/autoscaler/ray-schema.json")
    jsonschema.validate(launcher, json.loads(schema_file.read_text()))


def test_launcher_dashboard_listens_on_loopback_only():
    [launcher] = read_documents("launcher.yaml")
    assert "--dashboard-host=127.0.0.1" in launcher["head_start_ray_commands"][-1]


@pytest.mark.slow
def test_compose_file_conforms_to_the_schema():
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec"]
    subprocess.run([*command, DEPLOY_DIRECTORY / "compose.yaml"], check=True)


def test_compose_services_listen_on_loopback_only_and_have_no_default_token():
    [compose] = read_documents("compose.yaml")
    ports = [port for service in compose["services"].values() for port in service.get("ports", ())]
    assert [port.partition(":")[0] for port in ports] == ["127.0.0.1"] * 2
    assert compose["x-node"]["environment"]["RAY_AUTH_TOKEN"].startswith("${RAY_AUTH_TOKEN:?")
