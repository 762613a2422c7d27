// What the rules say of the things that the schemas of Avro and Protobuf messages show by themselves.
import { carriesProto, reloadProto } from '../../messages/writer.js';
import type { Flow } from '../../model/flow.js';
import { formatPath, samePath, startsWith } from '../../model/path.js';
import { advice } from '../../model/remedy.js';
import { countOf, type Tally } from '../../model/tally.js';
import type { Evidence } from '../measure/evidence.js';
import type { LackingField, MisreadField } from '../measure/writers.js';
import type { Observation, Rule } from './rule.js';

/** No type of a column mends these, so `plan` leaves them to a person. */
export const misreadField = (id: MisreadField['rule']): Rule => ({
  id,
  severity: 'error',
  find: ({ misread = [] }) =>
    misread
      .filter(({ rule }) => rule === id)
      .map(({ path, column, tally, why, fix }) => ({
        path,
        column,
        tally,
        message: `${formatPath(path)} is stored wrong`,
        detail: why,
        fix: advice(fix),
      })),
});

const wordsFor = ({ source }: Flow): Record<LackingField['cause'], readonly [detail: string, fix: string]> => ({
  removed: [
    'an earlier version of the schema had it, and its column now gets a default',
    'Ask the producer. If it is gone for good, accept this, or drop the column by hand.',
  ],
  absent: [
    'no schema of these messages has it, so its column always gets a default',
    'Ask the producer. If it is gone for good, accept this, or drop the column by hand.',
  ],
  unfillable: [
    "the table's .proto has no field of that name, so its column always gets a default",
    `Give the column its field's name, or change the .proto ${reloadProto(carriesProto(source))}.`,
  ],
});

/** What a rule has `seen`, and besides the fields that are lacking for these causes. */
export function withLacking(
  { lacking = [], documents, flow }: Evidence,
  causes: readonly LackingField['cause'][],
  seen: readonly Observation[],
): Observation[] {
  const renamed = documents.flatMap(({ renames }) => renames.map(({ from }) => from.path));
  const own = lacking
    .filter(({ cause, path }) => causes.includes(cause) && !renamed.some((one) => startsWith(path, one)))
    .map(({ path, column, tally, cause }) => {
      const [detail, fix] = wordsFor(flow)[cause];
      return { path, column, tally, message: `${formatPath(path)} is missing`, detail, fix: advice(fix) };
    });
  return [...own, ...seen.filter(({ path }) => !path || !own.some((one) => samePath(one.path, path)))];
}

/** The earliest version of the schema among these messages, where all of them have a known one. */
export function versionBehind(tally: Tally, { window }: Evidence): string | undefined {
  const has = (place: number): boolean => countOf(tally, ({ version }) => version === place) > 0;
  return has(0) ? undefined : window.versions.find((_, index) => has(index + 1));
}
