apiVersion: v2
name: tides
version: 1.0.0
description: The harbour's tide table
