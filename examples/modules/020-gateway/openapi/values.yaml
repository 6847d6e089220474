x-extend:
  schema: config-values.yaml
type: object
properties:
  internal:
    type: object
    default: {}
    x-required-for-helm: [routes]
    properties:
      routes:
        type: array
        items:
          type: string
