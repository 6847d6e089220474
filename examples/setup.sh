#!/bin/sh
# What the team did before Quarterdeck came: a ConfigMap for its modules, and two releases installed by hand.
# `serve --sandbox --examples` runs this at every start, so it leaves alone what is there.
set -eu

if ! kubectl get namespace quarterdeck >/dev/null 2>&1; then
  kubectl create -f config-map.yaml
  helm install storefront charts/storefront --namespace shop --create-namespace
  helm upgrade storefront charts/storefront --namespace shop --set banner="Winter sale" --set payments.apiKey=example-key-123
  helm install storefront charts/storefront --namespace shop-staging --create-namespace --set replicas=1
fi
