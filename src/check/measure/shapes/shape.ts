// A shape is a set of JSON texts that ClickHouse's conversions all treat alike, such as the valid dates of this century.
// So where a view keeps a shape's witnesses, it keeps every value of that shape. The patterns suit JavaScript and RE2.
import type { Kind } from '../../../model/profile.js';

export interface ValueShape {
  /** Shapes of one form differ only in their limits. */
  readonly form: string;
  /** A shape holds another of its form if none of its own limits is lower. */
  readonly limits: readonly bigint[];
  /** It spells out the whole JSON text, so it takes no escape and no space. */
  readonly pattern: string;
  /** Its extremes, and the values on which a wrong conversion would show. */
  readonly witnesses: readonly string[];
  /** What the profile would call its values, each with their most characters. */
  readonly kinds: readonly (readonly [Kind, number])[];
}

export const ANY_STRING = String.raw`"(?:[^"\\]|\\.)*"`;

export const anyOf = (patterns: readonly string[]): string =>
  patterns.length === 1 ? (patterns[0] ?? '') : `(?:${patterns.join('|')})`;

export const escaped = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');

export const holds = (outer: ValueShape, inner: ValueShape): boolean =>
  outer.form === inner.form && inner.limits.every((limit, index) => limit <= (outer.limits[index] ?? -1n));

function inQuotes({
  form,
  limits = [],
  pattern,
  witnesses,
}: Omit<ValueShape, 'kinds' | 'limits'> & Partial<ValueShape>): ValueShape {
  return {
    ...{ form: `"${form}"`, limits, pattern: `"${pattern}"` },
    witnesses: witnesses.map((text) => `"${text}"`),
    kinds: [['string', Infinity]],
  };
}

/** Producers send a number either way. */
export const bareOrQuoted = (shape: ValueShape): ValueShape[] => [shape, inQuotes(shape)];

/** A few words are their own witnesses. They must need no escape in JSON. */
export const words = (list: readonly string[]): ValueShape =>
  inQuotes({ form: `words ${JSON.stringify(list)}`, pattern: anyOf(list.map(escaped)), witnesses: list });

export const BOOLEANS: ValueShape = {
  ...{ form: 'boolean', limits: [], pattern: '(?:true|false)', witnesses: ['true', 'false'] },
  kinds: [['bool', Infinity]],
};

export const TEXT = inQuotes({
  form: 'text',
  pattern: ANY_STRING.slice(1, -1),
  witnesses: ['', ' Ab ', '007', '1.50', 'null', String.raw`\"\\\n\u00e9€`, '{}', 'long '.repeat(60)],
});

export const codes = (length: number): ValueShape =>
  inQuotes({
    ...{ form: 'code', limits: [BigInt(length)], pattern: `[\\w-]{1,${length}}` },
    witnesses: ['a', '0'.repeat(length), 'Z-9_'.repeat(length).slice(0, length)],
  });

export const UUIDS = inQuotes({
  form: 'UUID',
  pattern: [8, 4, 4, 4, 12].map((digits) => `[\\da-fA-F]{${digits}}`).join('-'),
  witnesses: ['0'.repeat(32), 'f'.repeat(32), '0123456789abcdef9876543210ABCDEF'].map((hex) =>
    hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-'),
  ),
});

/** The whole numbers from 0 to `most`, with no leading zero. */
function upTo(most: bigint): string {
  const digits = [...String(most)].map(Number);
  const any = (count: number): string => (count > 0 ? `\\d{${count}}` : '');
  const fromDigit = (index: number): string => {
    const [digit, least] = [digits[index], index === 0 ? 1 : 0];
    if (digit === undefined) return '';
    const lower = digit > least ? [`[${least}-${digit - 1}]${any(digits.length - index - 1)}`] : [];
    return anyOf([...lower, `${digit}${fromDigit(index + 1)}`]);
  };
  return anyOf(['0', ...(digits.length > 1 ? [`[1-9]\\d{0,${digits.length - 2}}`] : []), fromDigit(0)]);
}

export const ADDRESSES = inQuotes({
  form: 'IPv4',
  pattern: `${upTo(255n)}(?:\\.${upTo(255n)}){3}`,
  witnesses: ['0.0.0.0', '255.255.255.255', '192.0.2.17'],
});

/** The whole numbers from `-below` to `above`. */
export function integers(above: bigint, below: bigint): ValueShape {
  const negatives = below > 0n ? [-1n, -below / 3n, -below] : [];
  const length = String(above).length;
  return {
    ...{ form: 'integer', limits: [above, below] },
    // Zero has no sign.
    pattern: anyOf([upTo(above), ...(below > 0n ? [`-${upTo(below).replace('0|', '')}`] : [])]),
    witnesses: [0n, 1n, above / 3n, above, ...negatives].map(String),
    kinds: [
      ['integer', length],
      ...(below > 0n ? [['negative', String(-below).length] as const] : []),
      ...(above >= 2n ** 63n ? [['huge', length] as const] : []),
    ],
  };
}

/** Numbers with at most so many digits before the point, after it, and in all. */
export function fractions(whole: number, scale: number, total: number): ValueShape {
  const scaleAt = (digits: number): number => Math.min(scale, total - digits);
  const lengths = Array.from({ length: whole }, (_, index) => index + 1);
  const patterns = [...new Set(lengths.map(scaleAt))].map((places) => {
    const alike = lengths.filter((digits) => scaleAt(digits) === places);
    const [least = 1, most = 1] = [alike[0], alike.at(-1)];
    const before = `[1-9]\\d{${least - 1},${most - 1}}`;
    return `${least === 1 ? `(?:0|${before})` : before}${places > 0 ? `(?:\\.\\d{1,${places}})?` : ''}`;
  });
  const nines = (digits: number): string => `${'9'.repeat(digits)}.${'9'.repeat(scaleAt(digits))}`.replace(/\.$/, '');
  // A conversion by way of a float takes one unit off some of these.
  const inexact = ['0.29', '0.57', '1.15', '4.35', '8.2', '1.001', '19.99', '0.0003', '2.01'];
  const pattern = `-?${anyOf(patterns)}`;
  const fits = new RegExp(`^${pattern}$`);
  return {
    ...{ form: 'fraction', limits: [whole, scale, total].map(BigInt), pattern },
    witnesses: [
      ...['0', '-0.0', '7', '1.0', `0.${'1'.padStart(scaleAt(1), '0')}`, nines(1), nines(whole), `-${nines(whole)}`],
      ...inexact,
    ].filter((text) => fits.test(text)),
    kinds: (['integer', 'negative', 'float'] as const).map((kind) => [kind, Infinity]),
  };
}

/** Times from 2001 to 2096 in seconds, or with so many more digits. */
export function epochs(finer: number): ValueShape {
  const seconds = ['1000000000', '1721044799', '3999999999'];
  return {
    ...{ form: `epoch ${finer}`, limits: [], pattern: `[1-3]\\d{${9 + finer}}` },
    witnesses: seconds.map((text, index) => text + (index === 0 ? '000000000' : '987654321').slice(0, finer)),
    kinds: [['integer', 10 + finer]],
  };
}

const DAY_OF_MONTH = String.raw`(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31`;
const daysOf = (years: string, leapYears: string): string => `(?:${years}-(?:${DAY_OF_MONTH})|${leapYears}-02-29)`;
const DAY = daysOf(String.raw`20\d\d`, '20(?:[02468][048]|[13579][26])');

/** Not every type reaches back to 1970, or before it. */
export const DATES = [
  inQuotes({ form: 'date', pattern: DAY, witnesses: ['2000-01-01', '2024-02-29', '2025-07-13', '2099-12-31'] }),
  inQuotes({
    form: 'date from 1971',
    pattern: daysOf(String.raw`19(?:7[1-9]|[89]\d)`, '19(?:[79][26]|8[048])'),
    witnesses: ['1971-01-01', '1984-02-29', '1999-12-31'],
  }),
  inQuotes({
    form: 'date from 1901',
    pattern: daysOf(String.raw`19(?:0[1-9]|[1-6]\d|70)`, '19(?:0[48]|[246][048]|[135][26])'),
    witnesses: ['1901-01-01', '1944-02-29', '1970-01-01', '1970-12-31'],
  }),
];

/** Each with its pattern and its witnesses. A view that ignores the zone is still right about UTC on some servers. */
const ZONES: readonly (readonly [string, readonly string[]])[] = [
  ['', ['']],
  ['Z', ['Z']],
  [String.raw`\+00:00`, ['+00:00']],
  [String.raw`(?:\+(?:0[1-9]|1[0-3])|-(?:0[1-9]|1[01])):(?:00|30|45)`, ['+01:00', '-11:30', '+13:45']],
];
/** Winter and summer both, for a zone that is UTC for half the year. */
const MOMENTS = ['2000-01-01 00:00:00', '2024-02-29 13:05:09', '2025-07-13 01:30:41', '2099-12-31 23:59:59'];

/** ISO times of this century, with at most `scale` digits after the point. */
export function times(scale: number): ValueShape[] {
  const clock = String.raw`(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d${scale > 0 ? String.raw`(?:\.\d{1,${scale}})?` : ''}`;
  const parts = scale > 0 ? ['', '.5', `.${'1'.padStart(scale, '0')}`, `.${'9'.repeat(scale)}`] : [];
  return ['T', ' '].flatMap((separator) =>
    ZONES.map(([zone, examples]) =>
      inQuotes({
        ...{ form: `time${separator}${zone}`, limits: [BigInt(scale)], pattern: `${DAY}${separator}${clock}${zone}` },
        witnesses: examples.flatMap((example) =>
          MOMENTS.map((moment, index) => `${moment.replace(' ', separator)}${parts[index] ?? ''}${example}`),
        ),
      }),
    ),
  );
}
