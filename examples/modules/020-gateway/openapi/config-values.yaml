type: object
properties:
  replicas:
    title: Replicas
    description: How many pods serve traffic.
    type: integer
    minimum: 1
    maximum: 10
  greeting:
    title: Greeting
    description: The first words on the front page.
    type: string
    maxLength: 60
  logging:
    title: Logging
    type: object
    default: {}
    properties:
      level:
        title: Level
        type: string
        enum: [debug, info, error]
        default: info
      access:
        title: Access log
        description: Logs every request.
        type: boolean
        default: false
