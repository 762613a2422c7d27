// The migration that creates a flow from nothing.
import { createHash } from 'node:crypto';
import { guardStep, type Precondition } from '../apply/precondition.js';
import type { Extraction, FlowLayout } from '../model/scaffold.js';
import { type Hazard, type Migration, type ReversibleStep, step } from '../model/step.js';
import { fullName, type TableName } from '../model/table.js';
import { layoutSelect } from '../sql/layout.js';
import { onCluster, quoteList, quoteName, quoteString, quoteTable } from '../sql/quote.js';

const RAW_COLUMNS = {
  message: 'String CODEC(ZSTD(1))',
  _key: 'String',
  _offset: 'UInt64',
  _partition: 'UInt64',
  _timestamp_ms: 'DateTime64(3)',
  _topic: 'LowCardinality(String)',
  _row_created: 'DateTime DEFAULT nowInBlock()',
};
export const CARRIED = ['_timestamp_ms', '_topic', '_row_created'] as const;

// A message has no timestamp where its producer or its broker is very old.
const CARRIED_VALUES = 'ifNull(_timestamp_ms, now64(3)) AS _timestamp_ms, _topic, nowInBlock() AS _row_created';

const viewOn = (table: TableName): TableName => ({ ...table, name: `${table.name}_mv` });

export const tablesOf = ({ kafka, raw, target }: FlowLayout, hasRaw: boolean): TableName[] =>
  hasRaw ? [kafka, raw, target, viewOn(raw), viewOn(kafka)] : [kafka, target, viewOn(kafka)];

/** The first line of the migration, by which a folder shows that it has this flow already. */
export const headingOf = ({ target }: FlowLayout): string => `Written by drift scaffold for ${fullName(target)}.`;

/** The views come last and go first, so where one is there without the tables it is someone else's. */
function namesAreFree(layout: FlowLayout, mark: string, hasRaw: boolean): Precondition {
  const tables = tablesOf(layout, hasRaw);
  const names = tables.map(({ database, name }) => `(${quoteString(database)}, ${quoteString(name)})`);
  const own = `countIf(comment = ${quoteString(mark)})`;
  return {
    problem: `a table or view of ${fullName(layout.target)} exists that this migration did not create`,
    violations: `SELECT count() > if(${own} = ${hasRaw ? 3 : 2}, ${tables.length}, ${own}) FROM system.tables
        WHERE database IN (${quoteList(tables.map(({ database }) => database))})
            AND (database, name) IN (${names.join(', ')})`,
  };
}

export function newFlowMigration(layout: FlowLayout, { columns, shared, parsing }: Extraction): Migration {
  const { topic, group, collection, kafka, raw, target, cluster } = layout;
  const digest = createHash('sha256').update(
    JSON.stringify([topic, group, columns.map(({ name, type }) => [name, type])]),
  );
  const mark = `drift scaffold ${digest.digest('hex').slice(0, 12)}`;
  const named = (table: TableName): string => quoteTable(table) + onCluster(cluster);

  const table = (
    name: TableName,
    why: string,
    definitions: readonly (readonly string[])[],
    engine: string,
  ): ReversibleStep => {
    const list = definitions.map(([column = '', type]) => `    ${quoteName(column)} ${type}`).join(',\n');
    const stored = name === kafka ? [] : definitions.map(([column = '']) => column);
    const hazards: Hazard[] =
      stored.length > 0 ? [{ kind: 'deletes-data', table: fullName(name), columns: stored }] : [];
    return {
      up: step(
        `CREATE TABLE IF NOT EXISTS ${named(name)}\n(\n${list}\n)\nENGINE = ${engine}\nCOMMENT ${quoteString(mark)}`,
        why,
      ),
      down: step(`DROP TABLE IF EXISTS ${named(name)} SYNC`, `Drop ${fullName(name)}.`, ...hazards),
    };
  };
  const view = (from: TableName, to: TableName, why: string, select: string): ReversibleStep => {
    const query = layoutSelect(`${select} FROM ${quoteTable(from)}`);
    return {
      up: step(`CREATE MATERIALIZED VIEW IF NOT EXISTS ${named(viewOn(from))} TO ${quoteTable(to)} AS\n${query}`, why),
      down: step(`DROP VIEW IF EXISTS ${named(viewOn(from))} SYNC`, `Drop ${fullName(viewOn(from))}.`),
    };
  };
  const byMonthOf = (time: string): string =>
    `${cluster === null ? '' : 'Replicated'}MergeTree\nPARTITION BY toYYYYMM(${time})\nORDER BY ${time}`;
  const consumer = `Kafka(${quoteName(collection)})\nSETTINGS
    kafka_topic_list = ${quoteString(topic)},
    kafka_group_name = ${quoteString(group)},
    ${(parsing?.settings ?? ["kafka_format = 'RawBLOB'"]).join(',\n    ')}`;
  const typed = [
    ...columns.map(({ name, type, comment }) => [name, comment ? `${type} COMMENT ${quoteString(comment)}` : type]),
    ...CARRIED.map((name) => [name, RAW_COLUMNS[name]]),
  ];
  const items = columns.map(({ name, expression }) =>
    expression === quoteName(name) ? expression : `${expression} AS ${quoteName(name)}`,
  );
  const typedTable = table(target, 'The typed columns.', typed, byMonthOf('_timestamp_ms'));
  const start = 'Consuming starts here, once the rest is in place.';

  return {
    name: `create_${target.name}`,
    header: [headingOf(layout), ...(parsing?.steps ?? [])],
    guard: [
      guardStep(
        [namesAreFree(layout, mark, !parsing)],
        `Guard: nothing else has taken one of the ${parsing ? 'three' : 'five'} names.`,
        {
          isOpening: true,
        },
      ),
    ],
    steps: parsing
      ? [
          table(
            kafka,
            'The consumer, which parses each message.',
            parsing.columns.map(({ name, type }) => [name, type]),
            consumer,
          ),
          typedTable,
          view(kafka, target, start, `SELECT ${items.join(', ')}, ${CARRIED_VALUES}`),
        ]
      : [
          table(kafka, 'The consumer, which hands on each message whole.', [['message', 'String']], consumer),
          table(
            raw,
            'Every message as it came, to check and to backfill from.',
            Object.entries(RAW_COLUMNS),
            byMonthOf('_row_created'),
          ),
          typedTable,
          view(
            raw,
            target,
            'From messages to columns.',
            `${shared ? `WITH ${shared} ` : ''}SELECT ${[...items, ...CARRIED].join(', ')}`,
          ),
          view(kafka, raw, start, `SELECT message, _key, _offset, _partition, ${CARRIED_VALUES}`),
        ],
  };
}
