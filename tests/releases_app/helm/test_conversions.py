import pytest

from project.common import yaml
from project.kube import discovery
from releases_app.helm import conversions, manifests, rehearsal
from releases_app.helm.api_lifecycle import ADDED_IN, REMOVED_IN, Served
from releases_app.preflight.findings import KubeVersion

SERVED = Served.of({"v1", "v1/ConfigMap", "policy/v1", "policy/v1/PodDisruptionBudget"})
UNTOUCHED = "---\n# Source: a/b.yaml\nkind:   ConfigMap # as written\napiVersion: v1\nmetadata: {name: a}\n"
OLD = """
apiVersion: extensions/v1beta1
kind: Deployment
metadata: {name: web}
spec:
  rollbackTo: {revision: 1}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}
---
apiVersion: extensions/v1beta1
kind: Ingress
metadata: {name: web}
spec:
  backend: {serviceName: web, servicePort: 80}
  rules: [{http: {paths: [{path: /, backend: {serviceName: web, servicePort: http}}]}}]
---
apiVersion: autoscaling/v2beta1
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 3
  metrics:
  - {type: Resource, resource: {name: cpu, targetAverageUtilization: 80}}
  - {type: Pods, pods: {metricName: hits, targetAverageValue: 1k}}
  - {type: Object, object: {metricName: hits, targetValue: 2, target: {apiVersion: v1, kind: Service, name: web}}}
  - {type: External, external: {metricName: jobs, metricSelector: {matchLabels: {a: b}}, targetValue: 3}}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: ValidatingWebhookConfiguration
metadata: {name: old}
webhooks: [{name: a.example.com, sideEffects: None, clientConfig: {service: {name: a, namespace: b}}}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1beta1
kind: PriorityLevelConfiguration
metadata: {name: old}
spec: {type: Limited, limited: {assuredConcurrencyShares: 5, limitResponse: {type: Reject}}}
"""


def budget(api_version, **spec):
    return {"apiVersion": api_version, "kind": "PodDisruptionBudget", "metadata": {"name": "a"}, "spec": spec}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_only_the_documents_that_name_a_missing_api_change(line_end):
    items = [budget("policy/v1beta1", selector={}), {"apiVersion": "policy/v1beta1", "kind": "PodSecurityPolicy"}]
    old = "---\n# Source: a/c.yaml\n" + yaml.dump({"apiVersion": "v1", "kind": "List", "items": items})

    text, made = conversions.corrected(UNTOUCHED + old.replace("\n", line_end) + UNTOUCHED, "shop", SERVED)

    assert text.startswith(UNTOUCHED) and text.endswith(UNTOUCHED)
    [_, moved, _] = manifests.parse(text, "shop")
    assert (moved.body, moved.source) == (budget("policy/v1"), "a/c.yaml")  # which still selects no pod
    assert [bool(each.after) for each in made] == [True, False]
    assert conversions.corrected(text, "shop", SERVED) == (text, [])


def test_a_list_that_outlives_an_uninstall_still_does():
    kept = {"annotations": {"helm.sh/resource-policy": "keep"}}
    old = yaml.dump({"apiVersion": "v1", "kind": "List", "metadata": kept, "items": [budget("policy/v1beta1")]})
    [moved] = manifests.parse(conversions.corrected(old, "shop", SERVED)[0], "shop")
    assert (moved.api_version, moved.outlives_uninstall) == ("policy/v1", True)


def test_the_api_server_accepts_what_was_converted(cluster, namespace):
    text, made = conversions.corrected(OLD, namespace, Served.of(discovery.api_versions(cluster.api)))
    trial = rehearsal.Rehearsal(cluster.api, {}, server_side=True)
    assert [trial.of_object(item, None, None).findings for item in manifests.parse(text, namespace)] == [[]] * 5
    assert made[3].after.body["webhooks"][0]["failurePolicy"] == "Ignore"


def test_the_tables_agree_with_the_api_server(cluster):
    served, now = Served.of(discovery.api_versions(cluster.api)), KubeVersion.parse(cluster.api.version()).minor
    assert [api for api, minor in REMOVED_IN.items() if minor <= now and api in served.apis] == []
    assert [api for api, minor in ADDED_IN.items() if (minor <= now) != (api in served.apis)] == []
