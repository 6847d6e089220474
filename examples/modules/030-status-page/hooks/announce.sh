#!/bin/sh
set -eu
if [ "${1-}" = --config ]; then
  echo '{"configVersion": "v1", "afterHelm": 10}'
  exit
fi

address=$(kubectl get service status-page --namespace quarterdeck --output 'jsonpath={.spec.clusterIP}')
echo "The status page is at http://$address/"
