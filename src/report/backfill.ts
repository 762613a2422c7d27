import picocolors from 'picocolors';
import type { Colors } from 'picocolors/types.js';
import type { BackfillReport, DependentOutcome, FlowBackfill, PartitionOutcome, Withheld } from '../model/backfill.js';
import { distinctBy } from '../model/distinct.js';
import { compareText, formatCount, listSome, plural, printable, shellCommand } from '../model/text.js';

const STATUS_COLORS = {
  ready: 'green',
  rebuilt: 'green',
  undecided: 'yellow',
  skipped: 'dim',
  refused: 'red',
  failed: 'red',
} as const;

const formatSeconds = (seconds: number): string => `${seconds.toFixed(2)} s`;

function detailOf({ id, status, reason, changed, kept, newRows, together }: PartitionOutcome): string {
  const first = together.find((other) => compareText(other, id) < 0);
  const parts = [
    reason,
    changed.length > 0 && `new values in ${changed.join(', ')}`,
    newRows > 0 && plural(newRows, 'new row'),
    together.length > 0 &&
      (first
        ? `in one go with ${first}`
        : `in one go with ${listSome(together)}, since the view moves rows between them`),
    (status === 'ready' || status === 'rebuilt') &&
      changed.length === 0 &&
      newRows === 0 &&
      'the same values as before',
    kept.length > 0 && `stored values kept in ${kept.join(', ')}`,
  ];
  return parts.filter(Boolean).join('; ');
}

const WHY_WITHHELD: Readonly<Record<Withheld['why'], string>> = {
  unexplained: 'the view now gives others, and no loss explains that',
  blanked: 'the view gives none there, so make it read the older messages too',
  updated: 'an UPDATE on record may have set them',
  reinserted: 'a DELETE on record covers those rows, so someone may have written them again',
  superseded: 'the table holds another version of those rows than the source',
};

/** A line for each column whose stored values stay although the view gives others, over all partitions. */
function withheldLines(partitions: readonly PartitionOutcome[]): string[] {
  const all = partitions.flatMap(({ withheld }) => withheld);
  const lines = all.map(({ column, why }) => {
    const rows = all.reduce((sum, one) => sum + (one.column === column && one.why === why ? one.rows : 0), 0);
    const option = shellCommand('--overwrite', column);
    return `${column} keeps its stored values in ${plural(rows, 'row')}: ${WHY_WITHHELD[why]}. ${option} replaces them.`;
  });
  return [...new Set(lines)];
}

const DEPENDENT_VERDICTS: Readonly<Record<DependentOutcome['status'], string>> = {
  ready: 'will be brought up to date',
  undecided: 'may be left with its old values',
  rebuilt: 'is rebuilt',
  same: 'needs no change',
  skipped: 'keeps its old values, as --skip-dependents asks,',
  left: 'is left with its old values',
};

/** A line for each dependent and what became of it, with the first reason. */
function outcomeLines(partitions: readonly PartitionOutcome[], statuses: readonly string[]): string[] {
  const all = partitions.flatMap(({ id, dependents }) => dependents.map((one) => ({ ...one, id })));
  return distinctBy(all, ({ name, status }) => `${status} ${name}`).flatMap(({ name, status, reason }) => {
    const ids = all.flatMap((one) => (one.name === name && one.status === status ? one.id : []));
    const line = `${name} ${DEPENDENT_VERDICTS[status]} for the target's partition ${listSome(ids)}${reason ? `: ${reason}` : ''}.`;
    return statuses.includes(status) ? line : [];
  });
}

function dependentLines({ partitions, dependents }: FlowBackfill): string[] {
  const reached = partitions.flatMap((one) => one.dependents.map(({ name }) => name));
  const others = dependents.filter((name) => !reached.includes(name));
  const why = partitions.some(({ status }) => status === 'refused') ? '' : ', since no value that they store changes';
  const untouched = `Not touched${why}: ${others.join(', ')}. To rebuild one that an earlier run left stale, name it with --overwrite.`;
  return [...outcomeLines(partitions, Object.keys(DEPENDENT_VERDICTS)), ...(others.length > 0 ? [untouched] : [])];
}

function tableLines(partitions: readonly PartitionOutcome[], colors: Colors): string[] {
  const cells = [
    ['partition', 'rows', 'in source'],
    ...partitions.map(({ id, rows, sourceRows }) => [printable(id), formatCount(rows), formatCount(sourceRows)]),
  ];
  const widths = [0, 1, 2].map((at) => cells.reduce((widest, row) => Math.max(widest, row[at]?.length ?? 0), 0));
  const [header = '', ...rows] = cells.map((row) =>
    row.map((cell, at) => (at === 0 ? cell.padEnd(widths[at] ?? 0) : cell.padStart(widths[at] ?? 0))).join('  '),
  );
  return [
    colors.dim(header),
    ...partitions.map((partition, index) => {
      const status = colors[STATUS_COLORS[partition.status]](partition.status.padEnd(9));
      return `${rows[index]}  ${status}  ${printable(detailOf(partition))}`.trimEnd();
    }),
  ];
}

function flowLines(flow: FlowBackfill, colors: Colors): string[] {
  const { partitions } = flow;
  const pauses = partitions.flatMap(({ pauseSeconds }) => pauseSeconds ?? []);
  const total = formatSeconds(pauses.reduce((sum, seconds) => sum + seconds, 0));
  const longest =
    pauses.length > 1 ? ` in ${pauses.length} pauses, the longest ${formatSeconds(Math.max(...pauses))}` : '';
  const notes = [
    ...withheldLines(partitions),
    ...dependentLines(flow),
    ...(pauses.length > 0 ? [`The consumer was paused for ${total}${longest}.`] : []),
    ...flow.notes,
  ];
  const body = flow.refusal
    ? [`${colors.red('refused')}  ${printable(flow.refusal)}`]
    : partitions.length > 0
      ? tableLines(partitions, colors)
      : ['no partition to rebuild'];
  const shard = flow.shard && `on shard ${flow.shard.number || '?'} of ${flow.shard.count}`;
  const title = [flow.target ?? flow.topic, flow.source && `from ${flow.source}`, shard].filter(Boolean).join(' ');
  return [colors.bold(printable(title)), ...[...body, ...notes.map(printable)].map((line) => `  ${line}`), ''];
}

const shardLines = ({ shardsLeft }: BackfillReport): string[] =>
  shardsLeft.map(
    ({ target, cluster, numbers }) =>
      `Incomplete: no URL reaches shard ${listSome(numbers.map(String))} of ${target} in ${cluster}. Give one server of each with --shard-url.`,
  );

export function renderBackfill(report: BackfillReport, { color }: { color: boolean }): string {
  const { executed, flows, notes } = report;
  const colors = picocolors.createColors(color);
  const statuses = flows.flatMap(({ partitions }) => partitions.map(({ status }) => status));
  const counts = Object.keys(STATUS_COLORS).flatMap((status) => {
    const count = statuses.filter((one) => one === status).length;
    return count > 0 ? [`${formatCount(count)} ${status}`] : [];
  });
  const summary = `${plural(statuses.length, 'partition')}${counts.length > 0 ? `: ${counts.join(', ')}` : ''}.`;
  return [
    ...notes.flatMap((note) => [printable(note), '']),
    ...flows.flatMap((flow) => flowLines(flow, colors)),
    executed ? summary : `${summary} Nothing was changed: --execute does the work.`,
    ...shardLines(report).map((line) => colors.red(printable(line))),
  ].join('\n');
}

/** For stderr: what kept the backfill from doing all that was asked. */
export function backfillErrors(report: BackfillReport): string[] {
  const { executed, flows, failure } = report;
  return [
    ...flows.flatMap(({ target, topic, refusal, partitions }) => {
      if (refusal) return [`Cannot backfill ${target ?? topic}: ${refusal}.`];
      const refused = executed ? partitions.filter(({ status }) => status === 'refused') : [];
      return [
        ...refused.map(({ id, reason }) => `Left partition ${id} of ${target} as it was: ${reason}.`),
        ...outcomeLines(partitions, executed ? ['left'] : []),
      ];
    }),
    ...(executed ? shardLines(report) : []),
    ...(failure ? [failure] : []),
  ];
}
