#!/bin/sh
# What the team did before Quarterdeck came: a ConfigMap for its modules, and two releases installed by hand.
# `serve --sandbox --examples` runs this at every start. It does nothing once it has come through to its last line.
set -eu

if kubectl get configmap examples-loaded --namespace default >/dev/null 2>&1; then
  exit
fi
kubectl apply -f config-map.yaml
for namespace in shop shop-staging; do
  helm uninstall storefront --namespace $namespace --ignore-not-found
done
helm install storefront charts/storefront --namespace shop --create-namespace
helm upgrade storefront charts/storefront --namespace shop --set banner="Winter sale" --set payments.apiKey=example-key-123
helm install storefront charts/storefront --namespace shop-staging --create-namespace --set replicas=1
kubectl label service storefront --namespace shop harbour.test/public=true
kubectl create configmap examples-loaded --namespace default
