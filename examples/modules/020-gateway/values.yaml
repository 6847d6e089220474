gateway:
  replicas: 1
  greeting: Welcome aboard
