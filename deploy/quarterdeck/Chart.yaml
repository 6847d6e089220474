apiVersion: v2
name: quarterdeck
description: A dashboard with a built-in controller for modules, Helm releases, dogus and ClickHouse installations
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
