import { IN_LOCAL_DATABASE } from '../../catalog/tables.js';
import type { Connection } from '../../clickhouse/connection.js';
import { describeError } from '../../clickhouse/errors.js';
import type { ConsumerError, ConsumerState } from '../../model/health.js';
import { quoteString } from '../../sql/quote.js';

interface Row extends Omit<ConsumerState, 'errors'> {
  readonly errorAges: readonly number[];
  readonly errorTexts: readonly string[];
}

// An ATTACH leaves no time in system.tables, so the Kafka client's own age has to tell. Until its first statistics
// come, it is known to be only as old as its oldest exception.
const CLIENT_AGE = `if(rdkafka_stat = '', arrayMax(arrayMap(time -> now() - time, exceptions.time)),
      toInt32(intDiv(JSONExtractUInt(rdkafka_stat, 'age'), 1000000)))`;

// A table's consumers share its exceptions, so a commit by any one of them means that it has recovered.
const consumersOn = (host: string): string => `SELECT database, name, ${host} AS host, isInGroup,
  toInt32(least(uptime(), now() - changedAt, now() - rebalancedAt, clientAge)) AS unchangedFor,
  arrayMap(error -> toInt32(now() - error.1), errors) AS errorAges, arrayMap(error -> error.2, errors) AS errorTexts
FROM (
  SELECT database, table AS name, max(last_rebalance_time) AS rebalancedAt,
    toBool(max(notEmpty(assignments.partition_id) OR num_rebalance_assignments > num_rebalance_revocations)) AS isInGroup,
    toInt32(max(${CLIENT_AGE})) AS clientAge,
    max(last_commit_time) AS committedAt, argMax(arrayZip(exceptions.time, exceptions.text), arrayMax(exceptions.time)) AS latest,
    arrayReverse(arrayFilter(error -> error.1 > committedAt, latest)) AS errors
  FROM system.kafka_consumers GROUP BY database, table
) AS consumers
JOIN (SELECT database, name, metadata_modification_time AS changedAt FROM system.tables
  WHERE engine = 'Kafka' AND ${IN_LOCAL_DATABASE}) AS tables
USING (database, name)`;

/** An exception names each view that it passed through, starting with the one that threw. */
const PUSHED_TO = /while pushing to view ((?:`[^`]+`|\w+)\.(?:`[^`]+`|\w+))/;

/** It follows the Kafka client's own words with nothing between them. */
const STACK_TRACE = /0\. (\S*StackTrace|\? @).*/s;

function originOf(text: string): ConsumerError['origin'] {
  if (/^(Code: \d+|Poco::|std::)/.test(text)) return 'insert';
  return /^(Local|Broker): /.test(text) ? 'read' : 'client';
}

/** The consumers that run on the connected server, or on every host of the cluster. One query serves every flow. */
export async function readConsumerStates(connection: Connection, cluster: string | null): Promise<ConsumerState[]> {
  const rows = await connection.rows<Row>(
    cluster === null
      ? consumersOn('NULL')
      : `SELECT * FROM clusterAllReplicas(${quoteString(cluster)}, view(${consumersOn('materialize(hostName())')}))`,
  );
  return rows.map(({ errorAges, errorTexts, ...state }) => ({
    ...state,
    errors: errorTexts.map((text, index) => ({
      age: errorAges[index] ?? 0,
      description: describeError(text.replace(STACK_TRACE, '')).replace(/ \(UNKNOWN\)$/, ''),
      origin: originOf(text),
      view: PUSHED_TO.exec(text)?.[1]?.replaceAll('`', ''),
    })),
  }));
}
