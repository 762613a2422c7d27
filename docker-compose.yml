# ClickHouse with Keeper and a one-shard cluster, and a Kafka broker. For development only: `default` has no password.
services:
  clickhouse:
    image: clickhouse/clickhouse-server:${CLICKHOUSE_VERSION:-25.8}
    hostname: clickhouse
    environment:
      # Without it the image lets `default` in only from inside the container.
      CLICKHOUSE_SKIP_USER_SETUP: 1
    ports:
      - 127.0.0.1:${CLICKHOUSE_PORT:-8123}:8123
    volumes:
      - ./docker/server.xml:/etc/clickhouse-server/config.d/drift.xml:ro
      - ./docker/users.xml:/etc/clickhouse-server/users.d/drift.xml:ro
    ulimits:
      nofile: 262144
    depends_on:
      kafka:
        condition: service_healthy
    healthcheck:
      test: [CMD, clickhouse-client, --query, "SELECT count() FROM system.zookeeper WHERE path = '/'"]
      interval: 2s
      retries: 60

  kafka:
    image: apache/kafka:3.9.1
    ports:
      - 127.0.0.1:${KAFKA_PORT:-9092}:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: NETWORK
      KAFKA_LISTENERS: HOST://:9092,CONTROLLER://:9093,NETWORK://:19092
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:${KAFKA_PORT:-9092},NETWORK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,NETWORK:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_NUM_PARTITIONS: 4
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 3s
      retries: 40
