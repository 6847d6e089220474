global:
  domain: example.test
  image: sandbox.test/busybox:1

credentialsEnabled: true
gatewayEnabled: true
statusPageEnabled: true
