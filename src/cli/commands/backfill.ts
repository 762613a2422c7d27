import type { Argv } from 'yargs';
import { DEPLOYMENT_OPTIONS, examples, flag, repeatable, WINDOW_OPTIONS } from '../options.js';
import { failOn, jobHooks, print, useColor } from '../terminal.js';

export const backfillCommand = (cli: Argv): Argv =>
  cli.command(
    'backfill',
    "Mend a table's old rows from the stored messages, and its rollups with them",
    (command) =>
      command
        .options({
          ...DEPLOYMENT_OPTIONS,
          partition: repeatable('A partition id of the target, as in system.parts'),
          all: flag('Every partition'),
          execute: flag('Do the work [default: only say what would happen]'),
          'allow-new-rows': flag(
            'Take in the rows that the source has and the target lacks. Deleted rows come back too',
          ),
          overwrite: repeatable(
            'A column, or a rollup as db.name, whose stored values may be replaced although no loss explains them, updated ones too',
          ),
          'skip-dependents': flag('Leave the rollups as they are'),
          'writers-stopped': flag('You have halted the writers of a flow that has no consumer to pause'),
          'shard-url': repeatable('On a cluster: one server of another shard than --url reaches'),
          'time-column': WINDOW_OPTIONS['time-column'],
        })
        .example(
          examples({
            'Say which partitions can be rebuilt': 'backfill --topic orders --all',
            'Rebuild one': 'backfill --topic orders --partition 202503 --execute',
          }),
        ),
    async (options) => {
      const { backfill } = await import('../../backfill/backfill.js');
      const { backfillErrors, renderBackfill } = await import('../../report/backfill.js');
      const report = await backfill({ ...options, ...jobHooks() });
      print(renderBackfill(report, { color: useColor() }));
      failOn(backfillErrors(report));
    },
  );
