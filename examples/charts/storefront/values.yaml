replicas: 2
image: sandbox.test/busybox:1
banner: Welcome
payments:
  apiKey: unset
