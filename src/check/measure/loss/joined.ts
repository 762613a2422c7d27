// Counts the messages for which a LEFT JOIN finds nothing, so that the columns of the other table stay blank.

import { QueryError } from '../../../clickhouse/errors.js';
import { groupBy } from '../../../model/distinct.js';
import type { Flow } from '../../../model/flow.js';
import { quoteName } from '../../../sql/quote.js';
import { isToken, tokenize } from '../../../sql/tokens.js';
import { isConditional, isFallback } from '../../view/conversion.js';
import type { Output, ViewReading } from '../../view/read-view.js';
import { effective } from '../../view/term.js';
import { isUnsteady } from '../drops.js';
import { joinedRows } from '../filter/given-rows.js';
import { ask } from '../probes.js';
import type { Scan } from '../scan.js';
import { BLANK, type Blank, FILLED, gapsIn } from './blanks.js';
import { hasSomething, inputsOf, rawsOf } from './parts.js';

/** A flag of the other table is zero in many rows that the join does find. */
const FLAG = /\b(Bool|U?Int8)\b/;

const isFlag = ({ column }: Output): boolean => FLAG.test(column?.type ?? '');

/** SQL over the view's rows for whether an output has its type's default, or the view's own stand-in for one. */
function isBlank({ name, term }: Output): string {
  const [value, call] = [quoteName(name), effective(term)];
  const options = call.kind === 'call' && (isFallback(call) || isConditional(call)) ? call.args : [];
  const standIns = options.flatMap((one) =>
    one.kind === 'constant' ? ` OR toString(${value}) = toString(${one.sql})` : [],
  );
  return `ifNull(${value} = defaultValueOfArgumentType(assumeNotNull(${value}))${standIns.join('')}, 1)`;
}

/** The outputs by the joined tables that their select items name. */
function byTable(outputs: readonly Output[], { branches }: ViewReading, select: string): Output[][] {
  const levels = branches.flatMap((branch) => branch.levels);
  const tables = levels.flatMap((level) =>
    level.select.joins.map((one) => one.alias ?? (one.kind === 'table' && one.name)),
  );
  if (tables.length < 2) return [[...outputs]];
  const groups = groupBy(outputs, (output) => {
    const item = branches[0]?.outputs.find(({ name }) => name === output.name)?.item;
    const tokens = item ? tokenize(select.slice(item.start, item.end)) : [];
    return tables
      .filter((table) => tokens.some(({ value }, at) => value === table && isToken(tokens[at + 1], '.')))
      .join();
  });
  return [...groups.values()];
}

/** It runs a query only for a view with such a join, and only where the other table is at hand. */
export async function measureJoinedBlanks(
  scan: Scan,
  flow: Flow,
  reading: ViewReading,
): Promise<{ blanks: Blank[]; notes: string[] }> {
  const { outputs, branches, reads, joinsTables, aggregates } = reading;
  const joined = outputs.filter(({ term, column }) => !term.isReplayable && column);
  const keepsUnmatched = joinsTables && /\bLEFT (OUTER )?JOIN\b/i.test(flow.mapping.select);
  if (joined.length === 0 || !keepsUnmatched || aggregates || !scan.messages.hasStoredRows)
    return { blanks: [], notes: [] };

  const keys = branches.flatMap(({ otherTerms }) => otherTerms.flatMap((term) => inputsOf(term, [], reads)));
  const probeFor = (output: Output, some: readonly Output[], isFair: boolean) => {
    const where = some.map(isBlank).join(' AND ');
    const sqlOver = (over: Scan): string =>
      `if(${hasSomething(rawsOf(keys))}, if(${joinedRows(over, flow, where)()} > 0, ${BLANK}, ${FILLED}), 0)`;
    const cause = 'the LEFT JOIN finds no row for those messages';
    return { output, cause, isDesigned: true, isFair, sqlOver, sql: sqlOver(scan) };
  };
  const probes = byTable(joined, reading, flow.mapping.select).flatMap((group) => {
    const telling = group.filter((output) => !isFlag(output));
    // One column by itself may be blank in the row that the join has found.
    const alone = (telling.length === 1 ? [] : telling.length > 0 ? telling : group).map((one) =>
      probeFor(one, [one], true),
    );
    return telling[0] ? [probeFor(telling[0], telling, false), ...alone] : alone;
  });
  try {
    const blanks = (await ask(scan, probes)).map(([probe, answers]) => ({ ...probe, ...gapsIn(answers) }));
    return { blanks: blanks.filter((blank) => !blank.isFair || isUnsteady(blank)), notes: [] };
  } catch (error) {
    if (!(error instanceof QueryError)) throw error;
    return { blanks: [], notes: [`whether the join finds its rows is not checked (${error.type})`] };
  }
}
