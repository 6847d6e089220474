tracing:
  sampleRate: 0.1
