const BYTE_ORDER_MARKS: Readonly<Record<string, string>> = { fffe: 'utf-16le', feff: 'utf-16be' };

/** A file is UTF-8, unless it starts with UTF-16's byte order mark, as what PowerShell and Excel save does. */
export const encodingOf = (bytes: Buffer): string => BYTE_ORDER_MARKS[bytes.toString('hex', 0, 2)] ?? 'utf-8';

/** A file's text, without its byte order mark. It throws where the bytes are not text, and `fileProblem` says so. */
export const decodeText = (bytes: Buffer): string => new TextDecoder(encodingOf(bytes), { fatal: true }).decode(bytes);
