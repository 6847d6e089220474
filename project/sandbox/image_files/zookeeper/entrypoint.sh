#!/bin/sh
# One server, tuned for a quick start and little memory.
exec /opt/java/bin/java -Xmx96m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData \
  -Djava.net.preferIPv4Stack=true -Dzookeeper.jmx.log4j.disable=true -Dorg.slf4j.simpleLogger.defaultLogLevel=warn \
  -cp '/usr/share/java/*' org.apache.zookeeper.server.ZooKeeperServerMain /etc/zoo.cfg
