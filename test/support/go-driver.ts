// Go's ClickHouse driver asks over HTTP for the blocks of the TCP protocol, which the embedded engine does not write.

/** Field 1 (not an overflow block), field 2 (bucket -1), and the end of the fields. */
const BLOCK_INFO = [1, 0, 2, 255, 255, 255, 255, 0];
const PLAIN_SERIALIZATION = 0;

/** For `engine.encode`. It knows strings and integers, which is all that a migration runner reads. */
export function asTcpBlocks(native, params) {
  if (!params.has('client_protocol_version')) return native;
  const output = [];
  let position = 0;
  const copy = (length) => {
    position += length;
    const bytes = native.subarray(position - length, position);
    output.push(bytes);
    return bytes;
  };
  const copyNumber = () => {
    const [byte] = copy(1);
    return byte & 0x80 ? (byte & 0x7f) + copyNumber() * 0x80 : byte;
  };
  const copyText = () => copy(copyNumber()).toString();
  while (position < native.length) {
    output.push(Buffer.from(BLOCK_INFO));
    const [columnCount, rowCount] = [copyNumber(), copyNumber()];
    for (let column = 0; column < columnCount; column++) {
      copyText();
      const type = copyText();
      output.push(Buffer.of(PLAIN_SERIALIZATION));
      const bits = /^U?Int(\d+)$/.exec(type)?.[1];
      if (bits) copy((rowCount * bits) / 8);
      else if (type === 'String') for (let row = 0; row < rowCount; row++) copyText();
      else throw new Error(`no encoding for ${type}`);
    }
  }
  return Buffer.concat(output);
}
