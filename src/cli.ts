#!/usr/bin/env node
import { createRequire } from 'node:module';
import type Yargs from 'yargs/yargs';
import { acceptCommand } from './cli/commands/accept.js';
import { applyCommand, verifyCommand } from './cli/commands/apply.js';
import { backfillCommand } from './cli/commands/backfill.js';
import { checkCommand } from './cli/commands/check.js';
import { completionCommand } from './cli/commands/completion.js';
import { demoCommand } from './cli/commands/demo.js';
import { flowsCommand } from './cli/commands/flows.js';
import { planCommand } from './cli/commands/plan.js';
import { scaffoldCommand } from './cli/commands/scaffold.js';
import { EXIT, printError } from './cli/terminal.js';
import { DriftError, messageOf } from './model/error.js';
import { withoutSecretsOf } from './model/secrets.js';

const COMMANDS = {
  demo: demoCommand,
  flows: flowsCommand,
  check: checkCommand,
  accept: acceptCommand,
  plan: planCommand,
  verify: verifyCommand,
  apply: applyCommand,
  backfill: backfillCommand,
  scaffold: scaffoldCommand,
  completion: completionCommand,
};

const require = createRequire(import.meta.url);
// Its ES module wraps the help in the middle of words.
const yargs = require('yargs/yargs') as typeof Yargs;
const { version } = require('#package') as { version: string };

// A reader such as `head` may close the pipe early.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
});

/** yargs turns any option that is given twice into a list. Its types do not say that a check gets the declarations. */
function checkValues(values: Record<string, unknown>, declared: unknown): true {
  const { string: texts, array: lists } = declared as Record<'string' | 'array', string[]>;
  const repeated = texts.find((name) => Array.isArray(values[name]) && !lists.includes(name));
  if (repeated) throw new DriftError(`--${repeated} takes one value, but is given more than once.`);
  const empty = texts.find((name) => name !== 'file' && [values[name]].flat().includes(''));
  if (empty) throw new DriftError(`--${empty} is empty. Is a shell variable not set?`);
  return true;
}

const words = process.argv.slice(2);

function usageError(message: string): DriftError {
  const help = Object.hasOwn(COMMANDS, words[0] ?? '') ? `drift ${words[0]} --help` : 'drift --help';
  const problem = message.replace(/^Not enough non-option arguments.*/, 'Name a migration file');
  return new DriftError(`${problem.replace(/(?<![.?])$/, '.')} See "${help}".`);
}

const cli = yargs(words)
  .scriptName('drift')
  .usage('$0 <command> [options]')
  .version(version)
  .locale('en')
  .parserConfiguration({ 'dot-notation': false, 'boolean-negation': false })
  .alias('help', 'h')
  .updateStrings({
    'Not enough arguments following: %s': '--%s needs a value',
    'Argument: %s, Given: %s, Choices: %s': '--%s is %s, and takes one of %s',
  })
  .demandCommand(1, `Name a command: ${Object.keys(COMMANDS).join(', ')}`)
  .recommendCommands()
  .strict()
  .check(checkValues)
  .wrap(Math.min(120, process.stdout.columns || 120))
  .epilogue(
    'In a flow, a view parses the messages of a source table into the columns of a target table.\nStart with "$0 demo". "$0 <command> --help" has options and examples.\nExit codes: 0 nothing to report, 1 drift, 2 could not do the job.',
  )
  .fail((message, error) => {
    throw error && error.name !== 'YError' ? error : usageError(message);
  });

try {
  for (const addCommand of Object.values(COMMANDS)) addCommand(cli);
  await cli.parseAsync();
} catch (error) {
  printError(`drift: ${withoutSecretsOf(words, messageOf(error))}`);
  process.exitCode = EXIT.failed;
}
