image: sandbox.test/busybox:1
# Set it to true to see an upgrade fail at its health gate, and be rolled back.
crash: false
