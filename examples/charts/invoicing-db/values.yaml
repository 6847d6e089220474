image: sandbox.test/busybox:1
