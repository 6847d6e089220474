apiVersion: v2
name: site
version: 1.0.0
description: A web page that a stack rolls out
annotations:
  quarterdeck.io/upgrade: |
    gate: {timeout: 1m, stableFor: 1s}
