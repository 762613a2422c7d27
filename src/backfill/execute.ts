// Runs the protocol for one batch, and puts the consumer and the tables right however that ends.
import { setTimeout as sleep } from 'node:timers/promises';
import { insist } from '../apply/insist.js';
import type { Lock } from '../apply/lock.js';
import { mayStillLand } from '../apply/pause.js';
import { findUnmet, type Precondition } from '../apply/precondition.js';
import { dropOwnTable, restoreSetting } from '../apply/recover.js';
import type { ChangedSetting } from '../catalog/locks.js';
import type { Connection } from '../clickhouse/connection.js';
import { QueryError } from '../clickhouse/errors.js';
import type { DependentOutcome, Effects } from '../model/backfill.js';
import { DriftError, messageOf } from '../model/error.js';
import type { TableName } from '../model/table.js';
import { listSome } from '../model/text.js';
import { isEmpty } from './compare.js';
import { FENCE, isFenced } from './fence.js';
import type { Portion } from './job.js';
import { chooseMerge, chooseMethod, fillOf, type MethodChoice, readBlank, tryFill } from './method.js';
import { addEffects, NO_EFFECTS } from './outcome.js';
import type { BackfillAction, BackfillAttempt, Setback } from './protocol.js';
import * as protocol from './protocol.js';
import { Refusal } from './refusal.js';
import { type StagedRollups, stageRollups } from './rollups/staging.js';
import { replayedRows, storedRows } from './rows.js';
import { SPILL } from './staging-sql.js';
import { inSafeOrder, type Swap } from './swap.js';

/** How long the fence waits for the inserts that began before it. */
const RUNNING_INSERTS_MS = 1500;
/** How long a fence whose answer was lost is given to reach the server after all. */
const LATE_FENCE_MS = 10_000;

/** The consumer, the target's setting or a staging table could not be put right, so the lock has to stay. */
export class Unfinished extends DriftError {}

/** A check of the protocol failed. */
export class Stopped extends Refusal {
  constructor(
    problem: string,
    readonly setback: Setback,
  ) {
    super(problem);
  }
}

export interface Session {
  /** Its statements go on after an interrupt. */
  readonly connection: Connection;
  readonly signal: AbortSignal | undefined;
  readonly lock: Lock;
  /** Set once the protocol's opening checks have passed, which a run needs only once. */
  isOpened?: boolean;
}

const spilling = (connection: Connection): Connection => ({
  label: connection.label,
  rows: (sql) => connection.rows(`${sql}\nSETTINGS ${SPILL}`),
  execute: (sql) => connection.execute(sql),
  until: (signal) => spilling(connection.until(signal)),
  close: () => connection.close(),
});

/** Asks until all are met or the time is up, and gives the one that is still unmet. */
async function waitFor(connection: Connection, preconditions: readonly Precondition[], milliseconds: number) {
  for (const end = Date.now() + milliseconds; ; await sleep(50)) {
    const unmet = await findUnmet(connection, preconditions);
    if (!unmet || Date.now() >= end) return unmet;
  }
}

export class Execution {
  effects: Effects = NO_EFFECTS;
  /** Set once the batch is swapped, even if what follows fails. */
  isSwapped = false;
  /** `null` where the consumer never stood still. */
  pauseSeconds: number | null = null;

  /** An interrupt cuts its statements short. */
  private readonly work: Connection;
  private hasStaged = false;
  /** How many more rows are staged than stored. */
  private surplus = 0;
  private pausedAt: number | null = null;
  private rollups: StagedRollups | null = null;
  private readonly rollupTables: TableName[] = [];
  private fences: ChangedSetting[] = [];
  private hasBegunSwaps = false;
  /** The statement whose answer was lost, and which may yet take effect. */
  private inDoubt: ChangedSetting | 'swap' | null = null;

  constructor(
    private readonly session: Session,
    private readonly attempt: BackfillAttempt,
  ) {
    const { connection, signal } = session;
    this.work = spilling(signal ? connection.until(signal) : connection);
  }

  get dependents(): readonly DependentOutcome[] {
    return this.rollups?.outcomes ?? [];
  }

  async run(): Promise<void> {
    try {
      const { attempt, session } = this;
      if (!session.isOpened) await this.perform(protocol.openingChecks(attempt));
      session.isOpened = true;
      await this.perform(protocol.preparation(attempt));
      const { swaps = [], unwritten = [], sameInput = [] } = this.rollups ?? {};
      const ordered = (swap: Swap): Promise<Swap> => inSafeOrder(this.work, swap);
      const own = protocol.swapOf(attempt);
      const all = await Promise.all([own.ids.length > 1 ? ordered(own) : own, ...swaps.map(ordered)]);
      await this.perform(protocol.swapping(attempt, all, swaps.length > 0 ? [...unwritten, ...sameInput] : []));
    } finally {
      await this.cleanUp();
    }
  }

  private async perform(actions: readonly BackfillAction[]): Promise<void> {
    for (const action of actions) await this.performOne(action);
  }

  private async performOne(action: BackfillAction): Promise<void> {
    switch (action.kind) {
      case 'run':
        return this.write(action.step.sql);
      case 'check':
        return this.check(action.preconditions(this.surplus), action.setback);
      case 'stage':
        return this.add(await this.stage(action.portion));
      case 'rollups':
        return this.stageRollups();
      case 'pause':
        return this.pause();
      case 'fence':
        return this.fence(action.fence, action.step.sql);
      case 'swap':
        return this.swap(action.step.sql);
      case 'unfence':
        // The first of these follows the last swap.
        this.isSwapped = true;
        return this.unfence();
      case 'resume':
        return this.resume();
      case 'audit':
        return this.audit(action.undone, action.precondition.problem);
    }
  }

  private add(effects: Effects): void {
    if (effects !== NO_EFFECTS) this.effects = addEffects(this.effects, effects);
    this.hasStaged = true;
  }

  private async write(sql: string): Promise<void> {
    try {
      await this.work.execute(sql);
    } catch (error) {
      // The rows passed a moment ago, when the method was chosen.
      const isOwnGuard = error instanceof QueryError && error.match(/Exception: drift guard: |^drift guard: /);
      throw isOwnGuard ? new Stopped('its rows changed while they were staged', 'written') : error;
    }
  }

  private async stage(portion: Portion): Promise<Effects> {
    const { work, attempt } = this;
    if (this.hasStaged || portion.recipe.merging) {
      if (this.hasStaged && (await isEmpty(work, portion, replayedRows(portion)))) return NO_EFFECTS;
      return this.stageBy(portion, await chooseMethod(work, portion));
    }
    // Choosing a method takes a replay of its own. For the bulk of the rows a fill is tried outright instead, so the
    // commonest backfill parses each message once.
    const blank = await readBlank(work, portion);
    const { isLive, storedRows: stored, sourceRows } = portion.batch;
    const fill = isLive || stored === sourceRows ? fillOf(portion, blank) : null;
    if (fill) {
      await this.performOne(protocol.stageActions(attempt, portion, fill)[0]);
      const effects = await tryFill(work, portion, storedRows(portion, attempt.staging), fill);
      if (effects) return effects;
      await work.execute(dropOwnTable(attempt.staging, attempt.task.catalog.version));
      await this.performOne(protocol.createStaging(attempt));
    }
    return this.stageBy(portion, await chooseMerge(work, portion, blank));
  }

  private async stageBy(portion: Portion, { method, effects, surplus }: MethodChoice): Promise<Effects> {
    await this.perform(protocol.stageActions(this.attempt, portion, method));
    this.surplus += surplus ?? effects.newRows;
    return effects;
  }

  private async stageRollups(): Promise<void> {
    const { work, attempt, session, rollups } = this;
    if (attempt.task.rollups.length === 0) return;
    const isCurrent =
      rollups?.effects === this.effects && !(await findUnmet(work, [...rollups.unwritten, ...rollups.sameInput]));
    if (isCurrent) return;
    const newTable = (): TableName => {
      const table = session.lock.ownTable(`rollup${this.rollupTables.length}`);
      this.rollupTables.push(table);
      return table;
    };
    this.rollups = await stageRollups({ connection: work, newTable }, attempt, this.effects);
  }

  /** Each check also sees that the lock is still held, and the pause and the swap each follow a check. */
  private async check(preconditions: readonly Precondition[], setback: Setback): Promise<void> {
    const ofLock = this.session.lock.preconditions;
    const unmet = await waitFor(this.work, [...ofLock, ...preconditions], setback === 'busy' ? RUNNING_INSERTS_MS : 0);
    if (!unmet) return;
    throw ofLock.includes(unmet)
      ? new DriftError(`Cannot go on: ${unmet.problem}.`)
      : new Stopped(unmet.problem, setback);
  }

  private async pause(): Promise<void> {
    if (this.attempt.task.writers.consumers.length === 0) return;
    this.pausedAt = performance.now();
    await this.session.lock.pause.begin();
  }

  /** No interrupt cuts it short, or it could land after the statement that is meant to follow it. */
  private async alter(sql: string, doubt: ChangedSetting | 'swap'): Promise<void> {
    try {
      await this.session.connection.execute(sql);
    } catch (error) {
      if (mayStillLand(error)) this.inDoubt = doubt;
      throw error;
    }
  }

  private async fence(fence: ChangedSetting, sql: string): Promise<void> {
    await this.session.lock.confirm();
    this.session.signal?.throwIfAborted();
    this.fences.unshift(fence);
    await this.alter(sql, fence);
  }

  /** Once a rollup is swapped, an interrupt waits for the target to follow. */
  private async swap(sql: string): Promise<void> {
    if (!this.hasBegunSwaps) this.session.signal?.throwIfAborted();
    this.hasBegunSwaps = true;
    await this.alter(sql, 'swap');
  }

  /** A run that took this one for dead has put the flow right, and may have stopped it again for its own swap. */
  private mayRestore(): Promise<boolean> {
    return this.session.lock.isHeld().catch(() => true);
  }

  private async unfence(): Promise<void> {
    const { connection } = this.session;
    for (const fence of this.fences) {
      if (
        this.inDoubt === fence &&
        !(await waitFor(connection, [isFenced(fence.table)], LATE_FENCE_MS).catch(() => true))
      )
        this.inDoubt = null;
      if (await this.mayRestore()) await insist(() => connection.execute(restoreSetting(fence)));
    }
    this.fences = [];
  }

  private async resume(): Promise<void> {
    if (this.pausedAt === null) return;
    if (await this.mayRestore()) await this.session.lock.pause.end();
    this.pauseSeconds = (performance.now() - this.pausedAt) / 1000;
    this.pausedAt = null;
  }

  private async audit(undone: string, problem: string): Promise<void> {
    const found = await insist(() => this.session.connection.rows<{ id: string }>(`SELECT DISTINCT id FROM ${undone}`));
    if (found.length > 0)
      throw new DriftError(`${listSome(found.map(({ id }) => id))} of system.mutations: ${problem}.`);
  }

  private async cleanUp(): Promise<void> {
    const { connection } = this.session;
    const dropTables = async (): Promise<void> => {
      const { staging, notes, task } = this.attempt;
      for (const table of [staging, notes, ...this.rollupTables])
        await insist(() => connection.execute(dropOwnTable(table, task.catalog.version)));
    };
    try {
      // A swap that got no answer may still be running, and the drop waits for it.
      if (this.inDoubt === 'swap') await dropTables();
      // A consumer that met the fence would write its block to the source again and again.
      await this.unfence();
      await this.resume();
      await dropTables();
      if (this.inDoubt && this.inDoubt !== 'swap')
        throw new DriftError(`setting ${FENCE} got no answer, and may yet take effect`);
    } catch (error) {
      const states = [
        this.fences.length > 0 && 'THE TARGET STILL REFUSES INSERTS',
        this.pausedAt !== null && 'THE CONSUMER IS STILL PAUSED',
      ];
      const state = states.filter(Boolean).join(' AND ') || 'The backfill could not clean up';
      throw new Unfinished(`${state}: ${messageOf(error)}\nRun the same command again to put that right.`);
    }
  }
}
