import { mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, sep } from 'node:path';
import picocolors from 'picocolors';
import { apply } from '../../apply/apply.js';
import { backfill } from '../../backfill/backfill.js';
import { checkFlows } from '../../check/check.js';
import { connect } from '../../clickhouse/connect.js';
import { type Connection, oneRow } from '../../clickhouse/connection.js';
import { DriftError } from '../../model/error.js';
import { formatCount, plural } from '../../model/text.js';
import { plan } from '../../plan/plan.js';
import { backfillErrors, renderBackfill } from '../../report/backfill.js';
import { formatPlan } from '../../report/plan.js';
import { textReport } from '../../report/text.js';
import { loadOrders, ORDERS, order, RELEASED_AT, SHOP_SCHEMA, SHOP_TOTALS, SHOP_VIEW } from './shop.js';

interface DemoOptions {
  /** Gets the story piece by piece, as it happens. */
  readonly print: (text: string) => void;
  readonly color: boolean;
  readonly signal?: AbortSignal;
}

async function tell(folder: string, { print, color, signal }: DemoOptions): Promise<void> {
  const colors = picocolors.createColors(color);
  // Its own empty config keeps the user's settings and baseline out of the story.
  const deployment = { url: `embedded:${join(folder, 'shop')}`, config: join(folder, 'drift.yaml'), signal };
  await Promise.all([mkdir(join(folder, 'shop')), writeFile(deployment.config, '{}\n')]);

  let chapter = 0;
  const heading = (text: string): void => {
    chapter++;
    print(`${chapter > 1 ? '\n' : ''}${colors.bold(`${chapter}. ${text}`)}`);
  };
  const show = (text: string): void => {
    const plain = text.replaceAll(folder + sep, '').replace(/ --config '?drift.yaml'?/g, '');
    print(`\n${plain.trimEnd().replace(/^(?=.)/gm, '   ')}`);
  };
  const type = (command: string): void => show(colors.cyan(`$ drift ${command}`));
  // Only one process at a time can have the folder open, so each step closes it for the next.
  const inShop = async <T>(work: (connection: Connection) => Promise<T>): Promise<T> => {
    const connection = await connect(deployment);
    return work(signal ? connection.until(signal) : connection).finally(() => connection.close());
  };
  const totals = async (): Promise<string> => {
    const { orders, points } = await inShop((shop) => oneRow<{ orders: number; points: number }>(shop, SHOP_TOTALS));
    return `${plural(orders, 'order')} with ${plural(points, 'point')}`;
  };
  const showCheck = async (): Promise<void> => {
    type('check');
    show(textReport(await checkFlows(deployment), { failOn: 'warning', now: new Date(), color }));
  };

  await inShop(async (shop) => {
    for (const sql of [...SHOP_SCHEMA, loadOrders(0, RELEASED_AT), loadOrders(RELEASED_AT, ORDERS)])
      await shop.execute(sql);
  });
  heading('A shop keeps its messages in raw.orders, and a view turns them into the columns of lake.orders.');
  show(SHOP_VIEW);
  show('Its dashboard reads lake.daily_points, a rollup of lake.orders.');

  heading(`After ${formatCount(RELEASED_AT)} orders the producer changes. ClickHouse raises no error.`);
  show(`before  ${order(RELEASED_AT - 1)}\nafter   ${order(RELEASED_AT + 1)}`);
  await showCheck();

  heading('drift writes the migration.');
  type('plan --out migrations');
  const planned = await plan({ ...deployment, out: join(folder, 'migrations') });
  show(formatPlan(planned, color));
  const file = planned.flows[0]?.migration?.files.find((path) => path.endsWith('.up.sql'));
  if (!file) throw new DriftError('The demo cannot go on, because no migration was written.');

  heading('It is plain SQL, for your review and your migration runner. Here, after its guard, it reads:');
  const statements = (await readFile(file, 'utf8')).split(/(?<=;)\n+/);
  show(statements.filter((statement) => !statement.includes('throwIf(')).join('\n\n'));
  type(`apply ${file}`);
  show(`Applied ${file}: ${plural(await apply({ ...deployment, file }), 'statement')}.`);

  heading('New rows are right from now on. The old ones are rebuilt from their messages, and the rollup with them.');
  const before = await totals();
  type('backfill --all --execute --writers-stopped');
  const rebuilt = await backfill({ ...deployment, all: true, execute: true, writersStopped: true });
  const [problem] = backfillErrors(rebuilt);
  if (problem) throw new DriftError(problem);
  show(renderBackfill(rebuilt, { color }));

  heading('The same check again.');
  await showCheck();

  heading('The dashboard is right again.');
  show(`before  ${before}\nafter   ${await totals()}`);
  print('\nFor your own flows, with a read-only user: drift check --url http://localhost:8123');
}

/** Runs the real jobs on a flow in a temporary folder, which it then removes. */
export async function demo(options: DemoOptions): Promise<void> {
  const folder = await mkdtemp(join(tmpdir(), 'drift-demo-'));
  try {
    await tell(folder, options);
  } finally {
    await rm(folder, { recursive: true, force: true, maxRetries: 3 });
  }
}
