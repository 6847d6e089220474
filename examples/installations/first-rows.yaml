# A replicated table with some rows, so that a new replica has something to fetch.
apiVersion: batch/v1
kind: Job
metadata:
  name: first-rows
  namespace: analytics
spec:
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: client
          image: sandbox.test/clickhouse-server:18.16.1
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: analyst, key: password}
          command:
            - sh
            - -ec
            - |
              echo "<config><user>analyst</user><password>$PASSWORD</password></config>" >/tmp/client.xml
              on() {
                until clickhouse-client --config-file /tmp/client.xml --host "chi-visits-main-$1" --query "$2"; do
                  sleep 3
                done
              }
              for host in 0-0 0-1 1-0 1-1; do
                on $host "CREATE TABLE IF NOT EXISTS visits_local (id UInt64, page String)
                  ENGINE = ReplicatedMergeTree('/clickhouse/tables/{shard}/visits', '{replica}') ORDER BY id"
                on $host "CREATE TABLE IF NOT EXISTS visits AS visits_local
                  ENGINE = Distributed(main, default, visits_local, id)"
              done
              for shard in 0 1; do
                on $shard-0 "INSERT INTO visits_local
                  SELECT number * 2 + $shard, concat('/products/', toString(number % 50)) FROM numbers(50000)"
              done
