#!/bin/sh
# Tells every module which Kubernetes it runs on.
set -eu
if [ "${1-}" = --config ]; then
  echo '{"configVersion": "v1", "onStartup": 10}'
  exit
fi

version=$(kubectl version | sed -n 's/^Server Version: //p')
echo "The cluster runs Kubernetes $version"
echo "{\"op\": \"add\", \"path\": \"/global/kubernetesVersion\", \"value\": \"$version\"}" >"$VALUES_JSON_PATCH_PATH"
