apiVersion: v2
name: tides
version: 2.0.0
description: The harbour's tide table
