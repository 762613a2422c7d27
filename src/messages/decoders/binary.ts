// The formats that have a schema. What reads them is in `../binary/`, and is loaded only when a table has one.
import type { BinaryFormat } from '../writer.js';
import type { Decoder } from './decoder.js';

const decoderOf = (format: BinaryFormat, names: RegExp): Decoder => ({
  format,
  label: format,
  names,
  canSkipBroken: false,
  isBinary: true,
  loadMessages: async (...args) => (await import('../binary/inputs.js')).loadBinaryTopic(...args),
});

export const avro = decoderOf('Avro', /^Avro(Confluent)?$/i);
export const protobuf = decoderOf('Protobuf', /^Protobuf(Single)?$/i);
