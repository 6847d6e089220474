"""What people do with kubectl between changes. Each edit offers commands, as (arguments, input)."""

import copy
import json

from project.common.trees import at
from tests.releases_app.plans.objects import ODD_TEXTS, POLICY
from tests.releases_app.plans.snapshots import CLAIM, CRD, Key, fields_of

ELSEWHERE = "gen-elsewhere"


class Editor:
    def __init__(self, cluster, namespace, name):
        self.cluster, self.namespace, self.name = cluster, namespace, name

    def edit(self, random, snapshot, upcoming, count):
        """Makes up to `count` edits, and describes them. `upcoming` are the objects of the next revision."""
        offers = [
            self._scale,
            self._change_field,
            self._change_port,
            self._add_env,
            self._label,
            self._keep,
            self._delete,
            self._create_resource,
            self._create_resource,
            lambda random, snapshot: self._anticipate(random, snapshot, upcoming),
        ]
        offered = [commands for offer in offers if (commands := list(offer(random, snapshot)))]
        return [self._run(*random.choice(commands)) for commands in random.sample(offered, min(count, len(offered)))]

    def _run(self, arguments, obj):
        text = obj and json.dumps(obj)
        namespace = at(obj, "metadata", "namespace") or self.namespace
        described = f"kubectl {' '.join(arguments)} {text or ''}"
        try:
            self.cluster.kubectl(*arguments, "--namespace", namespace, input=text)
        except AssertionError as refusal:  # an immutable object, or one that the edit before deleted
            return f"{described} (refused: {str(refusal).strip().splitlines()[0]})"
        return described

    def _own(self, snapshot, *kinds):
        """Each live object of the release, with the words by which kubectl finds it."""
        for key in sorted(snapshot.manifest.keys() & snapshot.objects.keys()):
            if not kinds or key.kind in kinds:
                obj = snapshot.objects[key]
                group = obj["apiVersion"].rpartition("/")[0]
                yield [f"{key.kind}.{group}".rstrip(".").lower(), key.name], obj

    def _scale(self, random, snapshot):
        for target, obj in self._own(snapshot, "Deployment", "StatefulSet"):
            yield ["scale", *target, f"--replicas={(obj['spec']['replicas'] + random.choice([1, 2])) % 3}"], None

    def _change_field(self, random, snapshot):
        patches = {
            "ConfigMap": {"data": {random.choice(["alpha", "text", "mine"]): random.choice(ODD_TEXTS)}},
            "Secret": {"stringData": {random.choice(["first", "mine"]): "typed~zq9vault"}},
            "Deployment": {"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "web:fix"}]}}}},
            "StatefulSet": {"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}},
            "Widget": {"spec": {"size": "edited"}},
        }
        for target, obj in self._own(snapshot, *patches):
            style = "merge" if obj["kind"] == "Widget" else "strategic"
            yield ["patch", *target, f"--type={style}", f"--patch={json.dumps(patches[obj['kind']])}"], None

    def _change_port(self, random, snapshot):
        for target, obj in self._own(snapshot, "Service"):
            path = f"/spec/ports/{random.randrange(len(obj['spec']['ports']))}/port"
            patch = [{"op": "replace", "path": path, "value": 8081}]
            yield ["patch", *target, "--type=json", f"--patch={json.dumps(patch)}"], None

    def _add_env(self, random, snapshot):
        for target, _ in self._own(snapshot, "Deployment"):
            yield ["set", "env", *target, f"{random.choice(['DEBUG', 'A'])}=typed"], None

    def _label(self, random, snapshot):
        for target, obj in self._own(snapshot):
            removals = [f"{label}-" for label in at(obj, "metadata", "labels") or {} if label in ("tier", "team")]
            yield ["label", *target, "--overwrite", random.choice(["team=blue", "tier=typed", *removals * 2])], None

    def _keep(self, random, snapshot):
        for target, obj in self._own(snapshot):
            change = f"{POLICY}-" if at(obj, "metadata", "annotations", POLICY) else f"{POLICY}=keep"
            yield from [(["annotate", *target, change], None)] * (4 if obj["kind"] == CLAIM else 1)

    def _delete(self, random, snapshot):
        for target, obj in self._own(snapshot):
            if obj["kind"] != "Namespace":  # which takes too long
                yield ["delete", *target, "--wait=false"], None

    def _create_resource(self, random, snapshot):
        for key, definition in sorted(snapshot.objects.items()):
            if key.kind == CRD:
                spec = definition["spec"]
                (stored,) = [version["name"] for version in spec["versions"] if version["storage"]]
                place = random.choice([self.namespace, ELSEWHERE])
                resource = {
                    "apiVersion": f"{spec['group']}/{stored}",
                    "kind": spec["names"]["kind"],
                    "metadata": {"name": f"{self.name}-mine-{random.randrange(1000)}", "namespace": place},
                    "spec": dict.fromkeys(sorted(fields_of(definition)), "typed"),
                }
                yield ["create", "--validate=false", "--filename=-"], resource

    def _anticipate(self, random, snapshot, upcoming):
        for obj in copy.deepcopy(upcoming):
            metadata = obj["metadata"]
            if Key.of_object(obj, self.namespace) in snapshot.objects or at(metadata, "annotations", "helm.sh/hook"):
                continue
            metadata["labels"] = {"tier": "typed"}
            if random.random() < 0.6:
                metadata["labels"]["app.kubernetes.io/managed-by"] = "Helm"
                marks = {"meta.helm.sh/release-name": self.name, "meta.helm.sh/release-namespace": self.namespace}
                metadata["annotations"] = marks
            yield ["create", "--validate=false", "--filename=-"], obj
