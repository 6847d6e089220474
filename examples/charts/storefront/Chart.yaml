apiVersion: v2
name: storefront
version: 4.2.0
appVersion: "2026.12"
description: A shop that its team installs with the Helm CLI
