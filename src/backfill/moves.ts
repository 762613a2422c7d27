// Finds the partitions between which a mended key moves rows. They are rebuilt as one batch and swapped in one
// statement, so that no row is ever in both or in neither.
import { hashOf } from '../check/measure/rows/same-row.js';
import { columnsIn } from '../check/measure/rows/substitute.js';
import type { Connection } from '../clickhouse/connection.js';
import { isDataError } from '../clickhouse/errors.js';
import type { PartitionOutcome } from '../model/backfill.js';
import type { Column } from '../model/table.js';
import { compareText } from '../model/text.js';
import { isTemporal, parseType } from '../sql/types.js';
import { typed, without } from './columns.js';
import { aliases, bothSides, readMostDistinct } from './compare.js';
import { ALL_TIME, type Batch, type Partition, type Permissions, type Portion } from './job.js';
import { type BatchOutcome, outcomesOf } from './outcome.js';
import { mayMove, type Recipe } from './recipe.js';
import { replayedRows } from './rows.js';
import { partitionIdOf } from './storage.js';

function spanOf(spans: readonly Batch['loaded'][]): Batch['loaded'] {
  const known = spans.flatMap((span) => span ?? []);
  if (!known[0] || known.length < spans.length) return undefined;
  const [firsts, lasts] = [known.map(({ first }) => first), known.map(({ last }) => last)];
  return { ...known[0], first: Math.min(...firsts), last: Math.max(...lasts) };
}

/** The partitions as one. Its first block is the latest of theirs, and its last is the sum of theirs. */
function batchOf(partitions: readonly Partition[]): Batch {
  const [only, second] = partitions;
  if (only && !second) return only;
  const sum = (amount: (one: Partition) => number): number => partitions.reduce((total, one) => total + amount(one), 0);
  const given = partitions.filter(({ sourceRows }) => sourceRows > 0).map(({ loaded }) => loaded);
  return {
    ids: partitions.map(({ id }) => id),
    condition: `(${partitions.map(({ condition }) => condition).join(' OR ')})`,
    loaded: spanOf(given),
    blocks: {
      first: Math.max(...partitions.map(({ blocks }) => blocks.first)),
      last: sum(({ blocks }) => blocks.last),
    },
    isLive: partitions.some(({ isLive, sourceRows }) => isLive && sourceRows > 0),
    storedRows: sum(({ storedRows }) => storedRows),
    sourceRows: sum(({ sourceRows }) => sourceRows),
  };
}

const NO_MUTATIONS = { ids: [], updates: [], deletions: [], retyped: [] };

const portionOf = (recipe: Recipe, partitions: readonly Partition[]): Portion => ({
  recipe,
  batch: batchOf(partitions),
  period: ALL_TIME,
  mutations: NO_MUTATIONS,
  allowNewRows: false,
  overwrite: [],
  skipDependents: true,
});

const keyColumns = ({ table }: Recipe): Column[] => columnsIn(table, table.partitionKey);

/**
 * Lists of partitions of which some have rows too many, and the others lack rows like those. Rows that only look alike
 * make a batch larger than it has to be, and do no other harm: the rows of a batch are compared in full.
 */
async function readLinks(connection: Connection, portion: Portion): Promise<string[][]> {
  const { recipe } = portion;
  const carried = recipe.carried.map(({ column }) => column);
  const id =
    !carried.some(({ type }) => isTemporal(parseType(type))) &&
    (await readMostDistinct(connection, portion, without(recipe.replayed, keyColumns(recipe))));
  const identity = id ? [...carried, id] : carried;
  const rows = await connection.rows<{ ids: string[] }>(`SELECT DISTINCT arraySort(groupArray(id)) AS ids FROM (
SELECT ${hashOf(typed(identity, aliases(portion)))} AS likeness, ${partitionIdOf(recipe.table, aliases(portion))} AS id, sum(sign) AS surplus
FROM ${bothSides(portion, replayedRows(portion), [...new Set([...identity, ...keyColumns(recipe)])])}
GROUP BY likeness, id HAVING surplus != 0
)
GROUP BY likeness HAVING min(surplus) < 0 AND max(surplus) > 0`);
  return rows.map(({ ids }) => ids);
}

/** Where the target keeps the messages, each stored row says itself where it belongs. */
async function readOwnLinks(connection: Connection, portion: Portion): Promise<string[][]> {
  const { recipe, batch } = portion;
  const rows = await connection.rows<{ id: string }>(
    `SELECT DISTINCT ${partitionIdOf(recipe.table, aliases(portion))} AS id FROM (${replayedRows(portion)(keyColumns(recipe))})`,
  );
  return [[...batch.ids, ...rows.map(({ id }) => id)]];
}

async function readAllLinks(
  connection: Connection,
  recipe: Recipe,
  all: readonly Partition[],
  asked: readonly Partition[],
) {
  // A partition on which the view throws is refused when its turn comes.
  const orNone = (error: unknown): string[][] => {
    if (isDataError(error)) return [];
    throw error;
  };
  const links: string[][] = [];
  if (recipe.merging || !mayMove(recipe)) return links;
  if (recipe.ownMessages) {
    const isMended = keyColumns(recipe).some((column) => recipe.replayed.includes(column));
    for (const one of isMended ? asked : [])
      links.push(...(await readOwnLinks(connection, portionOf(recipe, [one])).catch(orNone)));
    return links;
  }
  const unbalanced = all.filter(({ isBalanced }) => !isBalanced);
  if (unbalanced.length < 2 || asked.every(({ isBalanced }) => isBalanced)) return links;
  return readLinks(connection, portionOf(recipe, unbalanced)).catch(orNone);
}

/** A partition that only the stored messages give. They are replayed from where they are, so it needs no condition. */
const newPartition = (id: string): Partition => ({
  id,
  ids: [id],
  condition: '0',
  blocks: { first: 0, last: 0 },
  isLive: false,
  isBalanced: false,
  storedRows: 0,
  sourceRows: 0,
});

/** The asked partitions, each with all those that it exchanges rows with, whether or not they were asked for. */
export async function formBatches(
  connection: Connection,
  recipe: Recipe,
  all: readonly Partition[],
  asked: readonly Partition[],
): Promise<Partition[][]> {
  const members = new Map<string, Partition[]>(all.map((one) => [one.id, [{ ...one, isAsked: asked.includes(one) }]]));
  for (const ids of await readAllLinks(connection, recipe, all, asked)) {
    const joined = [...new Set([...new Set(ids)].flatMap((id) => members.get(id) ?? newPartition(id)))];
    joined.sort((left, right) => compareText(left.id, right.id));
    for (const { id } of joined) members.set(id, joined);
  }
  return [...new Set(asked.map(({ id }) => members.get(id) ?? []))];
}

/** Has `decide` do a batch. Where that is refused, its partitions may have only looked linked, so each is tried alone. */
export async function decideBatch(
  { ownMessages }: Recipe,
  partitions: readonly Partition[],
  permissions: Permissions,
  decide: (batch: Batch, permissions: Permissions) => Promise<BatchOutcome>,
): Promise<PartitionOutcome[]> {
  const together = outcomesOf(partitions, await decide(batchOf(partitions), permissions));
  if (partitions.length === 1 || ownMessages || together[0]?.status !== 'refused') return together;
  for (const [index, partition] of partitions.entries()) {
    if (!partition.isAsked || partition.storedRows === 0) continue;
    // A row that seems new here may be one that another partition still holds.
    const alone = await decide(partition, { ...permissions, allowNewRows: false });
    if (alone.status !== 'refused') together.splice(index, 1, ...outcomesOf([partition], alone));
  }
  return together;
}
