#!/bin/sh
# A ClickHouse installation with its ZooKeeper, applied once with kubectl.
# `serve --sandbox --examples` runs this where the sandbox can run ClickHouse, after it has loaded the images.
set -eu

if kubectl get configmap examples-installation-loaded --namespace default >/dev/null 2>&1; then
  exit
fi
kubectl apply -f zookeeper.yaml
crd=crd/clickhouseinstallations.clickhouse.altinity.com
kubectl wait $crd --for create --timeout 30s
kubectl wait $crd --for condition=Established --timeout 30s
kubectl apply -f visits.yaml -f first-rows.yaml
kubectl create configmap examples-installation-loaded --namespace default
