// Vitest's global setup: one Kafka broker for the run. librdkafka, inside the embedded engine, has one built in.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { openEmbedded } from '../../src/clickhouse/embedded.js';

const CONFIG = `<clickhouse><named_collections><host>
  <kafka_broker_list>127.0.0.1:1</kafka_broker_list>
  <kafka><test_mock_num_brokers>1</test_mock_num_brokers><statistics_interval_ms>100</statistics_interval_ms></kafka>
</host></named_collections></clickhouse>`;

export default async function setup(project) {
  const folder = mkdtempSync(join(tmpdir(), 'drift-broker-'));
  writeFileSync(join(folder, 'config.xml'), CONFIG);
  const engine = await openEmbedded({ args: [`--config-file=${join(folder, 'config.xml')}`] });
  await engine.execute(`CREATE TABLE host (line String) ENGINE = Kafka(host)
    SETTINGS kafka_topic_list = 'idle', kafka_group_name = 'idle', kafka_format = 'RawBLOB'`);
  await engine.execute('CREATE MATERIALIZED VIEW keep_alive ENGINE = Null AS SELECT line FROM host');
  for (let attempt = 0; attempt < 300; attempt++, await sleep(100)) {
    const [row] = await engine.rows('SELECT rdkafka_stat FROM system.kafka_consumers');
    const address = /"nodename": ?"(127\.0\.0\.1:\d{2,})"/.exec(row?.rdkafka_stat ?? '')?.[1];
    if (!address) continue;
    project.provide('broker', address);
    return async () => {
      await engine.close();
      rmSync(folder, { recursive: true });
    };
  }
  await engine.close();
  throw new Error('the broker did not start');
}
