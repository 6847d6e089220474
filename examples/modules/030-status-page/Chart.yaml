apiVersion: v2
name: status-page
version: 1.1.0
appVersion: "3.2"
description: Lists what runs in the cluster
