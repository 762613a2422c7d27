// What the messages from before the window say of the sorts that the view leaves out.
import { addTallies, SLICE_SIZES, seriesOf } from '../../../model/tally.js';
import { wouldHaveShown } from '../drops.js';
import type { Coverage } from '../history.js';
import { type Sort, type Sorting, spell } from './sorts.js';
import { hasStayed, riseOf, type Series, succeeds, sumOf } from './timing.js';

const isSame = (one: Sort, other: Sort): boolean =>
  one.isTaken === other.isTaken && one.isUnjoined === other.isUnjoined && spell(one) === spell(other);

const countIn = (sorts: readonly Sort[]): number => sumOf(sorts.map(({ steps }) => sumOf(steps)));

/** Each series here has the periods of the older messages, and then those of the window. */
export class OlderSorts {
  readonly taken: readonly Sort[];
  private readonly all: Series;

  constructor(
    /** The way to ask more of the older messages. */
    readonly sorting: Sorting,
    private readonly older: readonly Sort[],
    private readonly current: readonly Sort[],
    private readonly coverage: Coverage,
  ) {
    this.taken = older.filter(({ isTaken }) => isTaken);
    this.all = this.seriesOf(() => true);
  }

  private seriesOf(picks: (sort: Sort) => boolean): Series {
    return [this.older, this.current].flatMap((sorts) =>
      seriesOf(addTallies(sorts.filter(picks).map(({ tally }) => tally))),
    );
  }

  private seriesLike(sort: Sort): Series {
    return this.seriesOf((one) => isSame(one, sort));
  }

  /** Where the sort's share went up beyond chance. */
  riseOf(sort: Sort): ReturnType<typeof riseOf> {
    return riseOf(
      this.seriesLike(sort),
      this.seriesOf((one) => !isSame(one, sort)),
    );
  }

  /** The step at which it began to come, if it has not gone and come back since, as kinds that take turns do. */
  private beginOf(sort: Sort): number | undefined {
    const rise = this.riseOf(sort);
    const hasBegun = rise?.wasStray && hasStayed(this.seriesLike(sort).slice(rise.step), this.all.slice(rise.step));
    return hasBegun ? rise.step : undefined;
  }

  /** A sort that is neither new nor usual may be one that the sample has missed. */
  isNew(sort: Sort): boolean {
    const begin = this.beginOf(sort);
    if (begin === undefined) return false;
    const before = this.all.slice(0, begin).map((all, period) => ({ all, looks: this.coverage.looks[period] }));
    return wouldHaveShown(sumOf(this.seriesLike(sort), begin) / sumOf(this.all, begin), before);
  }

  /** Whether a new sort came at the cost of the others: the topic is about as busy as it was before. */
  keepsVolume(sort: Sort): boolean {
    const { received, periodSeconds } = this.sorting.window;
    const rates = this.coverage.rates.slice(0, this.beginOf(sort)).flatMap((rate) => rate ?? []);
    const growth = received / (periodSeconds * SLICE_SIZES.period) / (sumOf(rates) / rates.length);
    return Math.abs(growth - 1) <= countIn([sort]) / countIn(this.current) / 2;
  }

  isUsual(sort: Sort): boolean {
    return this.older.some((one) => isSame(one, sort)) && this.beginOf(sort) === undefined;
  }

  gaveWay(old: Sort, sort: Sort): boolean {
    return succeeds(this.seriesLike(sort), this.seriesLike(old), this.all);
  }

  /** How many taken messages the window would have at their older share; 0 where they have stayed away before. */
  dueInWindow(): number {
    const taken = this.seriesOf(({ isTaken }) => isTaken);
    return hasStayed(taken, this.all) ? (countIn(this.current) * countIn(this.taken)) / countIn(this.older) : 0;
  }
}
