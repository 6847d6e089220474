statusPage:
  replicas: 1
