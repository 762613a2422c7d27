import type { Kind } from '../../model/profile.js';
import { familyOf, type SqlType } from '../../sql/types.js';
import type { Loss } from '../measure/loss/replay.js';
import { isFallback } from '../view/conversion.js';
import type { Read } from '../view/reads.js';

/** What a column holds where it got no value. */
export function defaultOf({ type, field, role, choice }: Read): string {
  const fallsBack = choice && isFallback(choice) && field.whenMissing === 'null';
  if (fallsBack || field.whenMissing === 'chosen') return "the view's fallback";
  if (role !== 'stored') return 'a default';
  if (type.kind !== 'scalar') return 'empty';
  if (type.nullable && field.whenMissing === 'null') return 'NULL';
  return zeroOf(type);
}

function zeroOf(type: SqlType): string {
  const zeros: Partial<Record<ReturnType<typeof familyOf>, string>> = {
    string: "''",
    bool: 'false',
    date: '1970',
    time: '1970',
    enum: 'its first member',
    id: type.kind === 'scalar' && type.name === 'UUID' ? 'the zero UUID' : 'the zero address',
    other: 'a default',
  };
  return zeros[familyOf(type)] ?? '0';
}

const KIND_NAMES: Partial<Record<Kind, string>> = {
  bool: 'booleans',
  integer: 'integers',
  huge: 'integers above Int64',
  negative: 'negative integers',
  float: 'fractions',
  string: 'strings',
  timestamp: 'strings',
  date: 'strings',
  object: 'objects',
  array: 'lists',
};

export const nameKinds = (kinds: readonly Kind[]): string =>
  [...new Set(kinds.flatMap((kind) => KIND_NAMES[kind] ?? []))].sort().join(', ');

export const converterOf = (step: Loss['step']): string => step?.call?.name ?? 'the cast into the column';
