#!/usr/bin/env node
import { createRequire } from 'node:module';
import yargs from 'yargs';
import { hideBin } from 'yargs/helpers';
import { acceptCommand } from './commands/accept.js';
import { applyCommand, verifyCommand } from './commands/apply.js';
import { backfillCommand } from './commands/backfill.js';
import { checkCommand } from './commands/check.js';
import { demoCommand } from './commands/demo.js';
import { flowsCommand } from './commands/flows.js';
import { planCommand } from './commands/plan.js';
import { scaffoldCommand } from './commands/scaffold.js';
import { EXIT, printError } from './commands/terminal.js';
import { DriftError, messageOf } from './model/error.js';

const COMMANDS = [
  demoCommand,
  flowsCommand,
  checkCommand,
  acceptCommand,
  planCommand,
  verifyCommand,
  applyCommand,
  backfillCommand,
  scaffoldCommand,
];

const { version } = createRequire(import.meta.url)('#package') as { version: string };

// A reader such as `head` may close the pipe early.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
});

/** yargs turns any option that is given twice into a list. Its types do not say that a check gets the declarations. */
function refuseRepeats(values: Record<string, unknown>, declared: unknown): true {
  const { string: texts, number: numbers, array: lists } = declared as Record<'string' | 'number' | 'array', string[]>;
  const repeated = [...texts, ...numbers].find((name) => Array.isArray(values[name]) && !lists.includes(name));
  if (repeated) throw new DriftError(`--${repeated} takes one value, but is given more than once.`);
  return true;
}

const cli = yargs(hideBin(process.argv))
  .scriptName('drift')
  .usage('$0 <command> [options]')
  .version(version)
  .locale('en')
  .parserConfiguration({ 'dot-notation': false })
  .completion('completion', 'Print a completion script for bash or zsh')
  .demandCommand(1, 'Name a command')
  .recommendCommands()
  .strict()
  .check(refuseRepeats)
  .wrap(Math.min(120, process.stdout.columns || 120))
  .epilogue('Exit codes: 0 nothing to report, 1 drift, 2 could not do the job.')
  .fail((message, error) => {
    throw error ?? new DriftError(`${message.replace(/[.?]?$/, '.')} See "drift --help".`);
  });

try {
  for (const addCommand of COMMANDS) addCommand(cli);
  await cli.parseAsync();
} catch (error) {
  printError(`drift: ${messageOf(error)}`);
  process.exitCode = EXIT.failed;
}
