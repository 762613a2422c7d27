import type { Connection } from '../clickhouse/connection.js';
import { countQuery } from './compare.js';
import { judge, Refusal, readCount, type Verdict } from './judge.js';
import type { Recipe } from './recipe.js';
import { atSecond, EVERYTHING, type Partition, rebuiltRows, type Window } from './rows.js';
import { readWatermark } from './survey.js';

/**
 * Judges a partition as a backfill would, reading the view in place of a staging table.
 * `null` where rows are still arriving, since the two sides then differ until the consumer is paused.
 */
export async function previewPartition(
  connection: Connection,
  recipe: Recipe,
  partition: Partition,
  allowNewRows: boolean,
): Promise<Verdict | null> {
  const judgeWithin = (window: Window): Promise<Verdict> => {
    const slice = { recipe, partition, window };
    return judge(connection, {
      slice,
      rebuilt: rebuiltRows(slice, null),
      pair: async (pairing) => rebuiltRows(slice, pairing),
      allowNewRows,
    });
  };
  const watermark = atSecond(await readWatermark(connection));
  const count = (window: Window) => readCount(connection, countQuery(rebuiltRows({ recipe, partition, window }, null)));
  const recent = recipe.loadTime ? { from: watermark } : EVERYTHING;
  const before = await count(recent);
  try {
    return await judgeWithin(EVERYTHING);
  } catch (error) {
    if (!(error instanceof Refusal) || (await count(recent)) === before) throw error;
  }
  if (recipe.canSplit) await judgeWithin({ before: watermark });
  return null;
}
