# The demo applies this once. Edit it, then run `quarterdeck ctl diff -f` and `quarterdeck ctl apply -f` on it.
name: support
stages:
  - {name: staging, clusters: {env: staging}, tests: true, soak: 5s}
  - {name: production, clusters: {env: prod}, approval: true}
onFailure: rollback
releases:
  - name: handbook
    namespace: support
    chart: ./charts/site
    values: [{headline: How to order and return}]
  - name: help-desk
    namespace: support
    chart: ./charts/site
    needs: [support/handbook]
    values: [values/help-desk.yaml]
    perCluster:
      - {clusters: {env: prod}, values: [{replicas: 2}]}
