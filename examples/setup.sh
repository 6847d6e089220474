#!/bin/sh
# What the team did before Quarterdeck came: a ConfigMap for its modules, and releases installed by hand.
# `serve --sandbox --examples` runs this at every start. Each part is done once.
set -eu

once() {
  if ! kubectl get configmap "$1" --namespace default >/dev/null 2>&1; then
    "$2"
    kubectl create configmap "$1" --namespace default
  fi
}

install_shop() {
  kubectl apply -f config-map.yaml
  for namespace in shop shop-staging; do
    helm uninstall storefront --namespace $namespace --ignore-not-found
  done
  helm install storefront charts/storefront --namespace shop --create-namespace
  helm upgrade storefront charts/storefront --namespace shop --set banner="Winter sale" --set payments.apiKey=example-key-123
  helm install storefront charts/storefront --namespace shop-staging --create-namespace --set replicas=1
  kubectl label service storefront --namespace shop harbour.test/public=true
}

# Version 1.0.0 had no upgrade scripts. Simulated pods cannot run any, so with those 1.1.0 goes without them too.
install_invoicing() {
  bare=$CATALOG_DIR/invoicing
  cp -R charts/invoicing "$bare"
  rm -r "$bare/scripts"
  grep -v -e preUpgrade: -e postUpgrade: charts/invoicing/Chart.yaml >"$bare/Chart.yaml"
  case $(kubectl get nodes --output 'jsonpath={..containerRuntimeVersion}') in
    simulated*) newer=$bare ;;
    *) newer=charts/invoicing ;;
  esac
  helm package "$newer" --destination "$CATALOG_DIR"
  echo 'kubeVersion: "<1.36.0-0"' >>"$bare/Chart.yaml" # for a preflight check to find
  helm package "$bare" --version 1.0.0 --destination "$CATALOG_DIR"
  helm upgrade --install invoicing-db charts/invoicing-db --namespace accounting --create-namespace
  helm upgrade --install invoicing "$CATALOG_DIR/invoicing-1.0.0.tgz" --namespace accounting --set crash=false
}

# A Git repository with a tag for each folder in source/. Your own Git settings, such as signing, are left out.
publish_source() (
  export GIT_DIR="$CATALOG_DIR/source.git" GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
  git init --quiet --bare --initial-branch main
  for version in $(ls source); do
    git -C "source/$version" --work-tree . add --all
    git -C "source/$version" --work-tree . -c user.name=Harbour -c user.email=team@harbour.test commit -m "$version"
    git tag "$version"
  done
  mv "$GIT_DIR" "$SOURCE_DIR"
)

once examples-loaded install_shop
once examples-invoicing-loaded install_invoicing
if [ ! -d "$SOURCE_DIR" ] && command -v git; then
  publish_source
fi
