import json

import pytest

from project.common import yaml
from project.common.trees import at
from releases_app.helm.postrender.edits import PullSecret, Rules, apply

RULES = Rules([PullSecret("registry.test", "pull")])
TEMPLATE = ("spec", "template", "spec")


def pod(image="registry.test/web", **more):
    return {"containers": [{"name": "web", "image": image}], **more}


def wrapped(spec, kind="Pod", path=("spec",), api_version="v1", **metadata):
    for key in reversed(path):
        spec = {key: spec}
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "web", **metadata}, **spec}


def rendered(*documents, rules=RULES):
    result = apply("".join(f"---\n{json.dumps(document)}\n" for document in documents), "shop", rules)
    again = apply(result.text, "shop", rules)
    assert (again.text, again.changed, again.secrets) == (result.text, False, result.secrets)
    return result, yaml.load_all(result.text, "The result")


def names(spec):
    return [reference["name"] for reference in spec.get("imagePullSecrets", [])]


@pytest.mark.parametrize("containers", ["containers", "initContainers", "ephemeralContainers"])
@pytest.mark.parametrize(
    ("api_version", "kind", "path"),
    [
        ("v1", "Pod", ("spec",)),
        ("v1", "PodTemplate", ("template", "spec")),
        ("v1", "ReplicationController", TEMPLATE),
        *(("apps/v1", kind, TEMPLATE) for kind in ("Deployment", "DaemonSet", "StatefulSet", "ReplicaSet")),
        ("batch/v1", "Job", TEMPLATE),
        ("batch/v1", "CronJob", ("spec", "jobTemplate", *TEMPLATE)),
    ],
)
def test_every_pod_spec_gets_the_secret_once_also_inside_a_list(api_version, kind, path, containers):
    spec = {containers: [{"image": "registry.test/a"}, {"image": "registry.test/b"}]}
    alone, listed = wrapped(spec, kind, path, api_version), wrapped(spec, kind, path, api_version, namespace="other")

    result, (alone, listing) = rendered(alone, {"apiVersion": "v1", "kind": "List", "items": [listed]})

    assert names(at(alone, *path)) == names(at(listing["items"][0], *path)) == ["pull"]
    assert result.secrets == {("shop", "pull"), ("other", "pull")}


@pytest.mark.parametrize(
    ("prefix", "image", "matches"),
    [
        ("registry.test", "registry.test/a/b/c:1@sha256:ab", True),
        ("registry.test", "registry.test.evil.test/a", False),
        ("registry.test", "registry.test:5000/a", False),
        ("registry.test", "registry.test", False),
        ("registry.test", "mirror.test/registry.test/a", False),
        ("registry.test:5000", "registry.test:5000/a:5000", True),
        ("Registry.Test", "REGISTRY.test/a", True),
        ("localhost", "localhost/a", True),
        ("[::1]:5000", "[::1]:5000/a", True),
        ("ghcr.io/acme", "ghcr.io/acme/web", True),
        ("ghcr.io/acme", "ghcr.io/acme-labs/web", False),
        ("ghcr.io/acme/web", "ghcr.io/acme/web:1", True),
        ("ghcr.io/acme/web", "ghcr.io/acme/web@sha256:ab", True),
        ("docker.io", "nginx:1", True),
        ("docker.io", "quay.io/nginx", False),
        ("docker.io/library", "index.docker.io/nginx", True),
        ("docker.io/acme", "acme/web", True),
        ("docker.io/acme", "acme", False),
        ("https://index.docker.io/v1/", "registry-1.docker.io/acme/web", True),
    ],
)
def test_images_match_by_host_and_whole_path_segments(prefix, image, matches):
    result, _ = rendered(wrapped(pod(image)), rules=Rules([PullSecret(prefix, "pull")]))
    assert result.changed == bool(result.secrets) == matches
    assert bool(result.notes) == image.startswith("REGISTRY")


def test_the_longest_prefix_wins_and_then_the_rule_for_the_namespace():
    rules = [
        PullSecret("registry.test", "host"),
        PullSecret("registry.test/team", "anywhere"),
        PullSecret("registry.test/team", "here", ("shop",)),
        PullSecret("registry.test/team/web", "elsewhere", ("other",)),
    ]
    spec = pod("registry.test/team/web", volumes=[{"image": {"reference": "registry.test/data"}}])
    for order in (rules, rules[::-1]):
        _, (found,) = rendered(wrapped(spec), rules=Rules(order))
        assert names(found["spec"]) == ["here", "host"]


def test_the_charts_own_secrets_stay_first_and_one_that_it_names_is_still_needed():
    _, (found,) = rendered(wrapped(pod(imagePullSecrets=[{"name": "z"}, {"name": "a"}])))
    assert names(found["spec"]) == ["z", "a", "pull"]

    result, _ = rendered(wrapped(pod(imagePullSecrets=[{"name": "pull"}, {"name": "a"}])))
    assert (result.changed, result.secrets) == (False, {("shop", "pull")})


def test_the_secrets_of_a_service_account_keep_working():
    accounts = [
        {**wrapped({}, "ServiceAccount", (), name=name, namespace=namespace), "imagePullSecrets": [{"name": secret}]}
        for name, namespace, secret in [("app", "shop", "a"), ("default", "shop", "d"), ("app", "other", "o")]
    ]
    specs = [pod(serviceAccountName="app"), pod(), pod(imagePullSecrets=[{"name": "own"}]), pod("nginx")]

    _, found = rendered(*map(wrapped, specs), *accounts)

    assert [names(each["spec"]) for each in found[:4]] == [["a", "pull"], ["d", "pull"], ["own", "pull"], []]


def test_other_documents_pass_byte_for_byte_and_a_changed_one_keeps_its_meaning():
    untouched = (
        "\ufeff# first\r\nkind:   Pod\r\nspec: {containers: [{image: nginx}]}  # odd\r\n---\n\n--- # broken\nx: [\n"
    )
    changed = (
        "---\r\n# Source: shop/templates/pod.yaml\r\nkind: Pod\napiVersion: v1\n"
        "metadata: {annotations: {postrenderer.helm.sh/postrender-filename: shop/templates/pod.yaml}}\n"
        'z: ["on", on, y, "y", 0755, "0755", 1e3, "1e3", 12:30, 2024-01-01, ~, "", "=", "<<", 🚀, "a\\n---\\n"]\n'
        "spec: {containers: [{image: registry.test/a}]}\n"
    )

    result = apply(untouched + changed + "---\nlast: 1", "shop", RULES)

    assert result.text.startswith(f"{untouched}---\r\n# Source: shop/templates/pod.yaml\r\nkind: Pod\n")
    assert result.text.endswith("\n---\nlast: 1")
    (before,), (after, _) = yaml.load_all(changed, "Before"), yaml.load_all(result.text[len(untouched) :], "After")
    assert after["spec"].pop("imagePullSecrets") == [{"name": "pull"}]
    assert json.dumps(after) == json.dumps(before)


def test_labels_go_on_objects_and_not_on_pods_or_aliased_selectors():
    manifest = (
        "--- {apiVersion: apps/v1, kind: Deployment, metadata: {labels: &l {app: web}},"
        " spec: {selector: {matchLabels: *l}, template: {metadata: {labels: *l}}}}\n"
        "---\n{kind: List, metadata: {}, items: [{kind: Secret, metadata: {labels: null}}]}\n"
    )

    deployment, listing = yaml.load_all(apply(manifest, "shop", Rules(labels={"team": "on"})).text, "The result")

    assert deployment["metadata"]["labels"] == {"app": "web", "team": "on"}
    assert deployment["spec"]["selector"]["matchLabels"] == {"app": "web"}
    assert deployment["spec"]["template"]["metadata"]["labels"] == {"app": "web"}
    assert (listing["metadata"], listing["items"][0]["metadata"]) == ({}, {"labels": {"team": "on"}})


def test_a_note_names_the_container_and_the_variable():
    env = [{"name": "KEY", "value": "hunter2"}, {"name": "KEY", "value": "hunter3"}]
    result, _ = rendered(wrapped({"initContainers": [{"name": "setup", "env": env}]}), rules=Rules())
    assert result.notes == [
        "Pod web, container setup: env repeats KEY. One entry of each is kept, with the value of the last."
    ]


def test_a_custom_kind_with_a_built_in_name_is_left_alone():
    assert not rendered(wrapped(pod(), "Job", TEMPLATE, "example.test/v1"))[0].changed


def test_no_odd_value_in_any_place_raises():
    env = [{"name": "A", "value": "1"}, {"name": "A", "valueFrom": {"secretKeyRef": {"optional": True}}}]
    spec = pod(imagePullSecrets=[{"name": "a"}], serviceAccountName="a", volumes=[{"image": {"reference": "a"}}])
    spec["containers"][0] |= {"env": env, "envFrom": []}
    account = {**wrapped({}, "ServiceAccount", ()), "imagePullSecrets": [{"name": "a"}]}

    def variants(value):
        yield from (None, 1, True, "", "text", [], [None], [[]], {}, {"name": []})
        if isinstance(value, dict):
            yield from ({**value, key: odd} for key in value for odd in variants(value[key]))
        elif isinstance(value, list):
            yield from ([*value[:i], odd, *value[i + 1 :]] for i in range(len(value)) for odd in variants(value[i]))

    for document in variants({"kind": "List", "items": [wrapped(spec, labels={}, namespace="a"), account]}):
        rendered(document, rules=Rules(RULES.pull_secrets, {"a": "b"}))
