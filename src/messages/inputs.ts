import type { Sandbox } from '../clickhouse/sandbox/sandbox.js';
import { DriftError } from '../model/error.js';
import { Schemas } from './binary/schemas.js';
import { wholeMessagesOf } from './ingestion.js';
import { brokersOfEnvironment } from './kafka/settings.js';
import type { TopicOptions } from './kafka/topic-input.js';
import { type Input, Loader, withScratchFolder } from './loader.js';
import type { MessageSource } from './message-source.js';
import { openSample } from './sample.js';
import { sampleInput } from './sample-input.js';

interface InputOptions extends TopicOptions {
  /** A file of messages; `-` is stdin. */
  readonly sample?: string;
  /** Kafka brokers, with commas between them. */
  readonly brokers?: string;
}

/** The sample or the brokers that the options name, if they name one. It fails at once where that cannot be read. */
export async function openInput(options: InputOptions, folder: string): Promise<Input | null> {
  const { sample, brokers, signal, onProgress } = options;
  if (sample !== undefined && brokers !== undefined)
    throw new DriftError('Give one of --sample and --brokers: each takes the place of the other.');
  if (sample !== undefined) return sampleInput(await openSample(sample, folder, signal), onProgress);
  if (brokers === undefined) return null;
  const { openTopicInput } = await import('./kafka/topic-input.js');
  return openTopicInput(brokers, folder, options);
}

/** A sample, or the newest messages of `topic`, for no flow: the table has the one column `message String`. */
export function loadPlainMessages(sandbox: Sandbox, topic: string, options: InputOptions): Promise<MessageSource> {
  return withScratchFolder(async (folder) => {
    const brokers = options.brokers ?? (options.sample === undefined ? brokersOfEnvironment() : undefined);
    const input = await openInput({ ...options, brokers }, folder);
    if (!input)
      throw new DriftError(
        'There are no messages to go by. Give --sample FILE or --brokers LIST, or --schema FILE for Avro or Protobuf.',
      );
    return new Loader(sandbox, folder, new Schemas({})).load(input, {
      columns: [{ name: 'message', type: 'String' }],
      messageColumn: 'message',
      readsLists: false,
      ingestions: [wholeMessagesOf([topic])],
    });
  });
}
