"""The parts of the charts of releases and modules."""

import json

from releases_app.helm.records import UPGRADE_ANNOTATION
from tests.chaos.subjects.base import PHASES, SCRIPT
from tests.project.sandbox.support import BUSYBOX

SETTINGS = """
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }} }
data: {edition: {{ %s.edition | default 1 | quote }} }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ .Release.Name }} }
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
"""
TEST = """
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-test, annotations: {helm.sh/hook: test}}
"""
WORKLOAD = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }} }
spec:
  selector: {matchLabels: {app: {{ .Release.Name }} }}
  template:
    metadata: {labels: {app: {{ .Release.Name }} }}
    spec:
      terminationGracePeriodSeconds: 0
      automountServiceAccountToken: false
      volumes: [{name: traces, hostPath: {path: %s}}]
      containers:
        - name: main
          image: %s
          command: [sleep, "86400"]
          env: [{name: NAME, value: {{ .Release.Name }} }, {name: VERSION, value: v{{ .Chart.Version }} }]
          volumeMounts: [{name: traces, mountPath: /traces}]
          {{- if .Chart.Annotations.broken }}
          readinessProbe: {tcpSocket: {port: 1}}
          {{- end }}
"""
WITH_SCRIPTS = {f"{phase}Upgrade": {"script": f"{phase}.sh"} for phase in PHASES}


def described(version, *, is_broken=False):
    """The pod of a broken one never gets ready."""
    impatient = {"gate": {"timeout": "2s", "onFailure": "rollback"}}
    annotations = {UPGRADE_ANNOTATION: json.dumps(impatient if is_broken else WITH_SCRIPTS)}
    annotations |= {"broken": "yes"} if is_broken else {}
    metadata = {"apiVersion": "v2", "name": "shop", "version": f"{version}.0.0", "annotations": annotations}
    return {"Chart.yaml": json.dumps(metadata)}


def settings(values):
    return {"templates/settings.yaml": SETTINGS % values}


def workload(traces):
    scripts = {f"{phase}.sh": SCRIPT.format(phase=phase, trace="/traces/$NAME") for phase in PHASES}
    return {"templates/workload.yaml": WORKLOAD % (traces, BUSYBOX), **scripts}
