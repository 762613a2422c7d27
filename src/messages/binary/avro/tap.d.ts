// avsc has no types for its reader and writer of single values.
declare module 'avsc/lib/utils.js' {
  export interface Tap {
    readonly buf: Buffer;
    pos: number;
    /** Whether everything so far lay within the buffer. Past its end, a read gives anything and a write does nothing. */
    isValid(): boolean;
    readBoolean(): boolean;
    readLong(): number;
    readFloat(): number;
    readDouble(): number;
    /** A long as eight bytes, least significant first. */
    unpackLongBytes(): Buffer;
    writeBoolean(value: boolean): void;
    writeLong(value: number): void;
    writeFloat(value: number): void;
    writeDouble(value: number): void;
    writeFixed(bytes: Buffer): void;
    writeBytes(bytes: Buffer): void;
    packLongBytes(bytes: Buffer): void;
  }
  const utils: { readonly Tap: new (buffer: Buffer, position?: number) => Tap };
  export default utils;
}
