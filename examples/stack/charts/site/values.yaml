replicas: 1
image: sandbox.test/busybox:1
headline: Welcome
