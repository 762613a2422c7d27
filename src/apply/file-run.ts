// Runs a file's statements under its lock, and leaves the flow running whether or not they all succeed.
import type { Connection } from '../clickhouse/connection.js';
import { DriftError, messageOf } from '../model/error.js';
import type { Progress } from '../model/progress.js';
import { fullName } from '../model/table.js';
import { shellCommand } from '../model/text.js';
import { applyEdits } from '../sql/edit.js';
import { conversionsDone, WOULD_NOT_KEEP } from './conversions.js';
import { type BlockNumbers, readBlockNumbers, wasInsertedInto } from './direct-inserts.js';
import { convertsColumn } from './effects.js';
import { GuardError, runGuard, withAdvice } from './guard-error.js';
import { LOCKED, type Lock } from './lock.js';
import { findUnmet } from './precondition.js';
import { doneAlready, type RebuildScript, showProgress, tidyUp } from './rebuild.js';
import { attach, type FailedStatement, type KnownAbsence, restart, type Situation } from './restart.js';
import type { Line } from './script.js';

interface Hooks {
  readonly signal?: AbortSignal | undefined;
  readonly onProgress?: Progress | undefined;
  readonly onWarning?: ((warning: string) => void) | undefined;
}

export class FileRun {
  /** False while the flow may be left with a link missing, which is when the lock has to stay. */
  isWhole: boolean;
  private hasChanged = false;
  private wasSent = false;
  /** For each view that is away, by its name: its source's block numbers from just before it went. */
  private blocks: Record<string, BlockNumbers>;
  /** The statements of a rebuild that an earlier run has done. */
  private skipped: readonly Line[] = [];
  private readonly bypasses: string[] = [];
  /** An interrupt cuts reads and inserts. A cut DDL statement could land after the one that undoes it. */
  private readonly interruptible: Connection;

  constructor(
    private readonly situation: Situation,
    /** `null` where the file changes no table that is there already. */
    private readonly lock: Lock | null,
    private readonly hooks: Hooks,
  ) {
    const isHalfDone = situation.absences.some(({ old }) => !old);
    this.isWhole = !isHalfDone || !lock?.hasTakenOver;
    this.blocks = isHalfDone && lock?.memo ? (JSON.parse(lock.memo) as Record<string, BlockNumbers>) : {};
    this.interruptible = hooks.signal ? situation.connection.until(hooks.signal) : situation.connection;
  }

  async perform(): Promise<void> {
    const { connection, cluster, script } = this.situation;
    for (const line of script.lines) {
      this.hooks.onProgress?.(`${line.file}: statement ${line.index + 1} of ${script.lines.length}`);
      try {
        await this.run(line);
      } catch (error) {
        throw new DriftError(await this.handle({ line, error, wasSent: this.wasSent }));
      }
    }
    this.isWhole = true;
    // The files of the first release have no guard for this at their end.
    const conversions = script.ddl.filter(({ effect }) => convertsColumn(effect) && script.opening.length > 0);
    const unmet = await findUnmet(
      connection,
      conversions.map(({ effect }) => conversionsDone(effect.table, cluster)),
    );
    const problems = [...(unmet ? [`${unmet.problem}.`] : []), ...this.bypasses];
    if (problems.length > 0) throw new DriftError(`${script.lines[0]?.file} has run, but ${problems.join(' And ')}`);
  }

  private async run(line: Line): Promise<void> {
    const { connection, absences, script } = this.situation;
    this.wasSent = false;
    this.hooks.signal?.throwIfAborted();
    const { rebuild } = script;
    if (rebuild && line.index === 0) this.skipped = await doneAlready(connection, rebuild);
    if (rebuild && line.index === script.opening.length) await tidyUp(connection, rebuild);
    if (this.skipped.includes(line)) return;
    if (line.guard) return this.guard(line);

    if (line === script.columnAlters[0] && this.hasChanged) await this.recheckStoredValues();
    const leaving = absences.find(({ removal }) => removal === line);
    if (leaving) await this.beforeRemoval(leaving);
    await this.lock?.confirm();

    const returning = absences.find(({ comeback }) => comeback === line);
    this.hasChanged = true;
    this.wasSent = true;
    if (absences.length > 0 || rebuild) this.isWhole = false;
    if (returning && line.effect?.verb === 'ATTACH') await attach(this.situation, returning);
    else if (line === rebuild?.insert) await this.copy(rebuild);
    else if (/^(SELECT|WITH|INSERT)\b/i.test(line.sql)) await runGuard(this.interruptible, line.sql);
    else await connection.execute(line.sql);
    if (returning) await this.afterComeback(returning);
  }

  private async copy(rebuild: RebuildScript): Promise<void> {
    const { onProgress } = this.hooks;
    const end = new AbortController();
    const watching = onProgress && showProgress(this.situation.connection, rebuild, onProgress, end.signal);
    try {
      await runGuard(this.interruptible, rebuild.insert.sql);
    } finally {
      end.abort();
      await watching;
    }
  }

  /** The files of the first release guard the stored values only at their start, before the consumer stops. */
  private async recheckStoredValues(): Promise<void> {
    const { lines, opening } = this.situation.script;
    const onValues = lines.filter(({ guard }) => guard?.some(({ problem }) => problem.includes(WOULD_NOT_KEEP)));
    if (onValues.every((line) => opening.includes(line))) for (const line of onValues) await this.guard(line);
  }

  /** The lock that such a guard would find is this run's own. */
  private guard({ sql, guard }: Line): Promise<void> {
    const onLock = this.lock ? (guard ?? []).filter(({ problem }) => problem === LOCKED) : [];
    return runGuard(
      this.interruptible,
      applyEdits(
        sql,
        onLock.map((item) => ({ ...item, text: '0' })),
      ),
    );
  }

  private async beforeRemoval({ removal, bypassed, old }: KnownAbsence): Promise<void> {
    const view = fullName(removal.effect.table);
    if (!bypassed || this.blocks[view]) return;
    if (!old)
      this.hooks.onWarning?.(`${view} was missing already. "drift check" shows whether rows have passed it by.`);
    this.blocks[view] = await readBlockNumbers(this.situation.connection, bypassed, this.situation.cluster);
    await this.lock?.remember(JSON.stringify(this.blocks));
  }

  private async afterComeback({ comeback: { effect }, bypassed }: KnownAbsence): Promise<void> {
    const view = fullName(effect.table);
    const before = this.blocks[view];
    if (!bypassed || !before) return;
    const wasBypassed = await wasInsertedInto(this.situation.connection, bypassed, this.situation.cluster, before);
    delete this.blocks[view];
    if (!wasBypassed) return;
    const backfill = shellCommand(
      'drift',
      'backfill',
      '--topic',
      fullName(effect.to ?? effect.table),
      '--all',
      '--allow-new-rows',
    );
    this.bypasses.push(
      `a client inserted into ${fullName(bypassed)} while ${view} was away, so the target may lack those rows. See them with: ${backfill}\nWith --strategy online a plan never drops the view.`,
    );
  }

  /** Gets the flow running again where it can, and says how things stand. */
  private async handle(failure: FailedStatement): Promise<string> {
    const { line, error } = failure;
    const { script } = this.situation;
    if (error instanceof GuardError && !this.hasChanged)
      return `The guard of ${line.file} stopped it before anything changed: ${withAdvice(error.objection)}`;
    const cause = messageOf(error).replace(/\.$/, '');
    const what = `${line.file}:${line.line}: statement ${line.index + 1} of ${script.lines.length} did not finish: ${cause}.`;
    if (!this.hasChanged) return `${what} No statement before it changed anything.`;
    const again = 'Mend the cause and run the file again.';
    if (script.opening.length === 0) {
      this.isWhole = true;
      return `${what} The statements before it have run, so a consumer may be stopped. ${again}`;
    }
    try {
      // Whoever has taken over is doing this already.
      if (this.lock && !(await this.lock.isHeld().catch(() => true))) return what;
      await restart(this.situation, failure, (absence) => this.afterComeback(absence));
      this.isWhole = true;
      const state =
        script.absences.length > 0 ? 'The consumer is running again.' : 'The statements before it have run.';
      return [what, state, again, ...this.bypasses.map((bypass) => `Also, ${bypass}`)].join(' ');
    } catch (reason) {
      this.isWhole = false;
      return `${what} THE CONSUMER MAY BE STOPPED, with its messages waiting in Kafka: ${messageOf(reason)}. Run the file again, or its down.`;
    }
  }
}
