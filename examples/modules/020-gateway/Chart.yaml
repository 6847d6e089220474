apiVersion: v2
name: gateway
version: 2.3.0
appVersion: "1.9"
description: The front door of the cluster
