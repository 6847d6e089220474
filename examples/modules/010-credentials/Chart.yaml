apiVersion: v2
name: credentials
version: 1.0.0
description: The key with which the gateway signs sessions
