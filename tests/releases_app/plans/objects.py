"""Random objects for charts. Each function makes one variant of one part, as a list of objects.

Fields that cannot change differ only rarely between variants, or most changes would end as refusals.
"""

import base64

POLICY = "helm.sh/resource-policy"
ODD_TEXTS = [
    "plain",
    "ship it 🚀",
    "she said \"no\", 'twice'",
    "on",
    "0755",
    "1e3",
    "null",
    "",
    "a\tb\t",
    "dos\r\nlines\r\n",
    "one\u2028two",
    "first\n  second\n\nfourth\n",
    "above\n---\nbelow",
    "--- a\n+++ b\n@@ -1 +1 @@\n",
    " padded ",
    "back\\slash: # é",
]


def rarely(random, usual, other, chance=0.06):
    return other if random.random() < chance else usual


def some(random, items, least=0):
    return random.sample(items, random.randint(least, len(items)))


def _object(random, api_version, kind, name, **fields):
    metadata = {"name": name}
    if random.random() < 0.4:
        metadata["labels"] = random.choice([{"tier": "front"}, {"tier": "back", "zone": ""}, {}, None])
    if random.random() < 0.3:
        metadata["annotations"] = {POLICY: random.choice(["keep", "keep", " Keep ", "delete", "retain"])}
    elif random.random() < 0.2:
        metadata["annotations"] = {"note": random.choice(ODD_TEXTS)}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def config(random, name):
    data = {key: random.choice(ODD_TEXTS) for key in some(random, ["alpha", "beta", "on", "0755"])}
    fixed = rarely(random, {}, {"immutable": True})
    return [_object(random, "v1", "ConfigMap", f"{name}-config", data=data or random.choice([{}, None]), **fixed)]


def vault(random, name):
    # No line equals one of another object, where it would be masked too.
    data = {
        key: "\n".join(f"{line}~zq{random.randrange(3)}vault" for line in random.choice(ODD_TEXTS).split("\n"))
        for key in some(random, ["first", "second", "third"], 1)
    }
    encoded = {key: base64.b64encode(text.encode()).decode() for key, text in data.items()}
    content = random.choice([{"data": encoded}, {"data": encoded}, {"stringData": data}])
    return [_object(random, "v1", "Secret", f"{name}-vault", type=rarely(random, "Opaque", "x.test/other"), **content)]


def service(random, name):
    offered = [
        {"name": "http", "port": random.choice([80, 80, 8080]), "targetPort": random.choice([8000, "http"])},
        {"name": "dns-tcp", "port": 53, "protocol": "TCP"},
        {"name": "dns-udp", "port": 53, "protocol": "UDP"},
        {"name": "metrics", "port": 9090},
    ]
    spec = {"selector": {"app": f"{name}-web"}, "ports": some(random, offered, 1)}
    spec |= random.choice([{}, {}, {"type": "ClusterIP"}, {"type": "NodePort"}, {"sessionAffinity": "ClientIP"}])
    return [_object(random, "v1", "Service", f"{name}-service", spec=spec | rarely(random, {}, {"clusterIP": "None"}))]


def _pods(app, container, **spec):
    template = {"metadata": {"labels": {"app": app}}, "spec": {"containers": [{"name": "main", **container}], **spec}}
    return {"selector": {"matchLabels": {"app": app}}, "template": template}


def web(random, name):
    env = [{"name": each, "value": random.choice(["a", "a", *ODD_TEXTS[:8]])} for each in some(random, list("ABCD"))]
    if random.random() < 0.3:
        env = [{"name": "MODE", "value": "first"}, *env, {"name": "MODE", "value": "last"}]
    quantities = {"cpu": random.choice(["0.01", "10m", 0.02]), "memory": random.choice(["1024Ki", "1Mi", "2e6"])}
    container = {
        "image": random.choice(["web:1", "web:1", "web:2"]),
        "env": env or random.choice([[], None]),
        "resources": random.choice([{}, None, {"requests": quantities}, {"limits": quantities}]),
    }
    config = {"name": f"{name}-config", "optional": True}  # the chart may lack it, and its pods must still start
    sources = [{"emptyDir": {}}, {"configMap": config}, {"downwardAPI": {"defaultMode": 0o755}}]
    volumes = [{"name": each, **random.choice(sources)} for each in some(random, ["files", "scratch"])]
    app = rarely(random, f"{name}-web", f"{name}-renamed")
    spec = _pods(app, container, volumes=volumes, **random.choice([{}, {"nodeSelector": {}}, {"affinity": None}]))
    spec |= random.choice([{"replicas": 0}, {"replicas": 0}, {"replicas": 1}, {}])
    rolling = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": random.choice([1, "50%"])}}
    spec |= random.choice([{}, {}, {"strategy": {}}, {"strategy": {"type": "Recreate"}}, {"strategy": rolling}])
    return [_object(random, "apps/v1", "Deployment", f"{name}-web", spec=spec)]


def _claim_spec(size):
    return {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}


def claim(random, name):
    spec = _claim_spec(rarely(random, random.choice(["1Gi", "1024Mi"]), "2Gi", 0.15))
    spec |= rarely(random, {}, {"storageClassName": "sandbox-fixed"})
    return [_object(random, "v1", "PersistentVolumeClaim", f"{name}-claim", spec=spec)]


def database(random, name):
    spec = _pods(f"{name}-db", {"image": rarely(random, "db:1", "db:2", 0.2)})
    spec |= {"serviceName": f"{name}-db", "replicas": random.choice([0, 1, 1, 2, 2]), "podManagementPolicy": "Parallel"}
    spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": _claim_spec(rarely(random, "1Gi", "2Gi"))}]
    if random.random() < 0.8:
        policy = {when: random.choice(["Delete", "Delete", "Retain"]) for when in ("whenScaled", "whenDeleted")}
        spec["persistentVolumeClaimRetentionPolicy"] = policy
    spec |= rarely(random, {}, {"ordinals": {"start": random.choice([1, 2])}}, 0.3)
    return [_object(random, "apps/v1", "StatefulSet", f"{name}-db", spec=spec)]


def access(random, name):
    group = "rbac.authorization.k8s.io"
    kind = rarely(random, "Role", "ClusterRole", 0.1)
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": some(random, ["get", "list", "watch"], 1)}]
    binding = {
        "roleRef": {"apiGroup": group, "kind": kind, "name": f"{name}-reader"},
        "subjects": [{"kind": "ServiceAccount", "name": each} for each in some(random, [f"{name}-robot", "other"], 1)],
    }
    return [
        _object(random, "v1", "ServiceAccount", f"{name}-robot"),
        *(
            _object(random, f"{group}/v1", each, f"{name}-reader", rules=rarely(random, rules, [], 0.2))
            for each in ("Role", "ClusterRole")
            if each == kind or random.random() < 0.5
        ),
        _object(random, f"{group}/v1", "RoleBinding", f"{name}-reader", **binding),
    ]


def definition(random, name, kind, *, always_v1=False):
    fields = {field: {"type": "string"} for field in ["size", *some(random, ["color", "shape"])]}
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}}
    # Each is name: (served, storage).
    layouts = [{"v1": (True, True)}] * 3 + [{"v1": (True, True), "v2": (True, False)}]
    layouts.append({"v1": (True, False), "v2": (True, True)})
    if not always_v1:
        layouts += [{"v1": (False, False), "v2": (True, True)}, rarely(random, layouts[0], {"v2": (True, True)}, 0.4)]
    versions = [
        {"name": version, "served": served, "storage": storage, "schema": {"openAPIV3Schema": schema}}
        for version, (served, storage) in random.choice(layouts).items()
    ]
    plural, group = f"{kind.lower()}s", f"{name}.example.test"
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions}
    return _object(random, "apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec)


def gadgets(random, name):
    return [definition(random, name, "Gadget")]


def widget(random, name):
    """A resource of the CRD in `crds/`, which may lack its second field."""
    spec = {"size": random.choice(ODD_TEXTS[:5])} | rarely(random, {}, {"color": "red"}, 0.25)
    return [_object(random, f"{name}.example.test/v1", "Widget", f"{name}-widget", spec=spec)]


def annex(random, name):
    return [_object(random, "v1", "Namespace", f"{name}-annex")]


def hooks(random, name):
    job = {"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "job:1"}]}}}
    offered = [
        ("v1", "ConfigMap", {"data": {"step": random.choice(ODD_TEXTS)}}),
        ("v1", "PersistentVolumeClaim", {"spec": _claim_spec("1Gi")}),
    ]
    events = [f"{when}-{what}" for when in ("pre", "post") for what in ("install", "upgrade", "rollback", "delete")]
    replaced = "before-hook-creation"
    policies = [None, None, replaced, f"{replaced},hook-succeeded", f"{replaced},hook-failed", "hook-succeeded"]
    made = []
    for api_version, kind, fields in some(random, offered, 1) + rarely(
        random, [], [("batch/v1", "Job", {"spec": job})]
    ):
        annotations = {"helm.sh/hook": ",".join(random.sample(events, random.randint(1, 4)))}
        if policy := rarely(random, random.choice(policies), "hook-failed"):
            annotations["helm.sh/hook-delete-policy"] = policy
        metadata = {"name": f"{name}-hook", "annotations": annotations}
        made.append({"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields})
    return made
