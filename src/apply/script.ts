// A migration file's statements, with what each does and how they belong together.
import type { Statement } from '../catalog/folder/migration-files.js';
import { sameTable } from '../model/table.js';
import { altersColumns, type Effect, effectOf, isStaging } from './effects.js';
import { type GuardItem, parseGuard } from './precondition.js';
import { type RebuildScript, readRebuild } from './rebuild.js';

export interface Line extends Statement {
  readonly index: number;
  /** `null` where it is no guard. */
  readonly guard: readonly GuardItem[] | null;
  readonly effect: Effect | null;
}

export type Ddl = Line & { readonly effect: Effect };

/** A view or a Kafka table that the file takes away, and the later statement that brings it back. */
export interface Absence {
  readonly removal: Ddl;
  readonly comeback: Ddl;
}

export interface MigrationScript {
  readonly lines: readonly Line[];
  /** The guards that it starts with. A file that has none was not written by `drift`. */
  readonly opening: readonly Line[];
  readonly ddl: readonly Ddl[];
  readonly columnAlters: readonly Ddl[];
  /** In the order in which they end. */
  readonly absences: readonly Absence[];
  /** The statements of a backfill's file that remove its staging tables and put a table's setting back. */
  readonly cleanUp: readonly Ddl[];
  readonly rebuild: RebuildScript | null;
}

const isDdl = (line: Line): line is Ddl => line.effect !== null;

function absenceFrom(removal: Ddl, ddl: readonly Ddl[]): Absence[] {
  const { verb, table } = removal.effect;
  const undoes = ({ index, effect }: Ddl): boolean => {
    const isLink = effect.isView || effect.engine?.name === 'Kafka';
    const fits = verb === 'DETACH' ? effect.verb === 'ATTACH' : verb === 'DROP' && effect.verb === 'CREATE' && isLink;
    return fits && index > removal.index && sameTable(effect.table, table);
  };
  const comeback = ddl.find(undoes);
  return comeback ? [{ removal, comeback }] : [];
}

export function readScript(statements: readonly Statement[]): MigrationScript {
  const lines: Line[] = statements.map((one, index) => ({
    ...one,
    index,
    guard: parseGuard(one.sql),
    effect: effectOf(one.sql),
  }));
  const firstChange = lines.find(({ guard }) => !guard)?.index;
  const ddl = lines.filter(isDdl);
  const absences = ddl.flatMap((removal) => absenceFrom(removal, ddl));
  /** Of the statements that this holds for, the last one on each table that has several. */
  const lastOfPairs = (holds: (effect: Effect) => boolean): Ddl[] => {
    const all = ddl.filter(({ effect }) => holds(effect));
    return all.filter((line) => {
      const same = all.filter(({ effect }) => sameTable(effect.table, line.effect.table));
      return same.length > 1 && same.at(-1) === line;
    });
  };
  const rebuild = readRebuild(lines, ddl);
  return {
    lines,
    rebuild,
    opening: lines.slice(0, firstChange),
    ddl,
    columnAlters: ddl.filter(({ effect }) => altersColumns(effect)),
    absences: absences.sort((left, right) => left.comeback.index - right.comeback.index),
    cleanUp: rebuild
      ? []
      : [
          ...lastOfPairs((effect) => effect.verb === 'DROP' && isStaging(effect)),
          ...lastOfPairs(({ commands }) => commands.some((command) => command.endsWith(' SETTING'))),
        ],
  };
}
