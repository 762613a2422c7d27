import type { Argv } from 'yargs';
import { RUNNERS, STRATEGIES } from '../../model/step.js';
import {
  DEPLOYMENT_OPTIONS,
  examples,
  flag,
  MESSAGE_OPTIONS,
  OFFLINE_OPTIONS,
  repeatable,
  single,
  WINDOW_OPTIONS,
} from '../options.js';
import { failOn, jobHooks, print, useColor } from '../terminal.js';

const OPTIONS = {
  out: { ...single('The folder of migrations to write into'), demandOption: true },
  add: repeatable('Add only this field, as PATH[:TYPE][=COLUMN]'),
  'add-all': flag('Add every new field, also where a flow gets more than 50 columns'),
  rename: repeatable("Read either path into the old one's column, as OLD=NEW"),
  retype: repeatable('Change a type that plan would leave, as COLUMN:TYPE'),
  rebuild: flag('Build the target anew where a key or a projection forbids a wider type'),
  strategy: { ...single('How to keep messages safe meanwhile [default: the first that fits]'), choices: STRATEGIES },
  runner: { ...single("The files' layout [default: as in the folder, or else golang-migrate]"), choices: RUNNERS },
  backfill: flag('Also write the backfill as SQL to review, in backfill/ under --out'),
  ...DEPLOYMENT_OPTIONS,
  ...WINDOW_OPTIONS,
  ...OFFLINE_OPTIONS,
  ...MESSAGE_OPTIONS,
} as const;

export const planCommand = (cli: Argv): Argv =>
  cli.command(
    'plan',
    'Write the ordered up and down migration, and print its diff and hazards',
    (command) =>
      command.options(OPTIONS).example(
        examples({
          'Take every new field, and widen what overflows': 'plan --topic orders --out migrations',
          'Take one field, under this name': 'plan --topic orders --add buyer.tier=tier --out migrations',
          'One file for every environment': 'plan --strategy pause --runner goose --out migrations',
        }),
      ),
    async (options) => {
      const [{ plan }, { formatPlan, planErrors }] = await Promise.all([
        import('../../plan/plan.js'),
        import('../../report/plan.js'),
      ]);
      const result = await plan({ ...options, ...jobHooks() });
      print(formatPlan(result, useColor()));
      failOn(planErrors(result));
    },
  );
