import type { Argv } from 'yargs';
import { plural, printable } from '../../model/text.js';
import { DEPLOYMENT_OPTIONS, examples, flag } from '../options.js';
import { EXIT, jobHooks, print } from '../terminal.js';

const hidden = <Option>(option: Option) => ({ ...option, hidden: true });

/** The file says which flow and which cluster. Those options are taken all the same, as by every command. */
const withFile = (command: Argv) =>
  command.positional('file', { type: 'string', demandOption: true, describe: 'A migration file' }).options({
    url: DEPLOYMENT_OPTIONS.url,
    down: flag('Take the down section of a goose or dbmate file'),
    topic: hidden(DEPLOYMENT_OPTIONS.topic),
    cluster: hidden(DEPLOYMENT_OPTIONS.cluster),
    config: hidden(DEPLOYMENT_OPTIONS.config),
  });

export const verifyCommand = (cli: Argv): Argv =>
  cli.command(
    'verify <file>',
    "Say whether a migration's opening checks would pass here, and change nothing",
    (command) =>
      withFile(command).example(
        examples({ 'Exit 0 if they would pass, and 1 if not': 'verify migrations/000042_clicks_add_tier.up.sql' }),
      ),
    async (options) => {
      const [{ verify }, { withAdvice }] = await Promise.all([
        import('../../apply/apply.js'),
        import('../../apply/guard-error.js'),
      ]);
      const objection = await verify({ ...options, ...jobHooks() });
      const verdict = objection ? `would stop it here: ${withAdvice(objection)}` : 'passes here.';
      print(printable(`The guard of ${options.file} ${verdict}`));
      process.exitCode = objection ? EXIT.drift : EXIT.ok;
    },
  );

export const applyCommand = (cli: Argv): Argv =>
  cli.command(
    'apply <file>',
    'Run one migration file, for teams with no runner',
    (command) =>
      withFile(command).example(
        examples({
          'Make the change': 'apply migrations/000042_clicks_add_tier.up.sql',
          'Undo it': 'apply migrations/000042_clicks_add_tier.down.sql',
        }),
      ),
    async (options) => {
      const { apply } = await import('../../apply/apply.js');
      const statements = await apply({ ...options, ...jobHooks() });
      print(printable(`Applied ${options.file}: ${plural(statements, 'statement')}.`));
    },
  );
