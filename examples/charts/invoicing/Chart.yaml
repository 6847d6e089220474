apiVersion: v2
name: invoicing
version: 1.1.0
description: Bookkeeping with guarded upgrades
annotations:
  quarterdeck.io/upgrade: |
    dependencies:
      - {name: invoicing-db, version: ">=2.0.0 <3.0.0"}
    preUpgrade: {script: scripts/close-books.sh, timeout: 1m}
    postUpgrade: {script: scripts/reopen-books.sh, timeout: 1m}
    gate: {timeout: 20s, stableFor: 5s}
