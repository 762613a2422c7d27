<clickhouse>
  <keeper_server>
    <tcp_port>9181</tcp_port>
    <server_id>1</server_id>
    <log_storage_path>/var/lib/clickhouse/keeper/log</log_storage_path>
    <snapshot_storage_path>/var/lib/clickhouse/keeper/snapshots</snapshot_storage_path>
    <raft_configuration>
      <server><id>1</id><hostname>localhost</hostname><port>9234</port></server>
    </raft_configuration>
  </keeper_server>
  <zookeeper>
    <node><host>localhost</host><port>9181</port></node>
  </zookeeper>
  <distributed_ddl><path>/clickhouse/task_queue/ddl</path></distributed_ddl>

  <remote_servers replace="true">
    <solo>
      <shard>
        <internal_replication>true</internal_replication>
        <replica><host>clickhouse</host><port>9000</port></replica>
      </shard>
    </solo>
  </remote_servers>
  <macros>
    <cluster>solo</cluster>
    <shard>1</shard>
    <replica>clickhouse</replica>
  </macros>

  <named_collections>
    <kafka>
      <kafka_broker_list>kafka:19092</kafka_broker_list>
      <kafka_flush_interval_ms>500</kafka_flush_interval_ms>
    </kafka>
  </named_collections>
</clickhouse>
