import { BACKSLASH, CR, type Frame, Framer, LF, QUOTE } from '../message.js';

/**
 * - `lines`: a file with a message a line, or pretty-printed ones.
 * - `list`: a file whose messages are the elements of a JSON list.
 * - `rows`: one message, split as JSONEachRow and JSONAsString split it.
 */
type JsonLayout = 'lines' | 'list' | 'rows';

const [SPACE, TAB, COMMA, SEMICOLON] = [0x20, 0x09, 0x2c, 0x3b];
const [OPEN_OBJECT, CLOSE_OBJECT, OPEN_LIST, CLOSE_LIST] = [0x7b, 0x7d, 0x5b, 0x5d];
const BYTE_ORDER_MARK = [0xef, 0xbb, 0xbf];
const CONTINUES_A_VALUE = [CLOSE_OBJECT, CLOSE_LIST, QUOTE, COMMA];

const isBlank = (byte: number | undefined): boolean => byte === SPACE || byte === TAB || byte === CR || byte === LF;

const STRING_OR_LAYOUT = /("[^"\\]*(?:\\.[^"\\]*)*")|(?<=[{}[\],:])[ \t\r\n]+|(?<![ \t\r\n])[ \t\r\n]+(?=[{}[\],:])/gs;

// Latin-1 is a character a byte, so invalid UTF-8 comes back as it was.
const compact = (value: Buffer): Buffer =>
  Buffer.from(value.toString('latin1').replace(STRING_OR_LAYOUT, '$1'), 'latin1');

/**
 * Finds where JSON values start and end without parsing them: whether one is valid is for ClickHouse to say. In a
 * file, a message that is cut off ends where the next one starts, which the indentation tells.
 */
export class JsonFramer extends Framer {
  private inList = false;
  private startsLine = true;
  private indent = 0;
  private previous = 0;
  private startIndent = 0;
  private depth = 0;
  private inString = false;
  private isEscaped = false;
  private isContainer = false;
  private isClosed = false;
  private isBroken = false;
  private hasBlanks = false;
  /** Pretty-printed with no indentation, so that a line's start tells nothing. */
  private isFlat = false;

  constructor(private readonly layout: JsonLayout) {
    super();
  }

  protected scan(chunk: Buffer): void {
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at] ?? 0;
      if (byte === LF) {
        this.endLine(at);
      } else if (this.inString) {
        if (this.isEscaped) this.isEscaped = false;
        else if (byte === BACKSLASH) this.isEscaped = true;
        else if (byte === QUOTE) this.inString = false;
      } else if (isBlank(byte)) {
        this.hasBlanks = true;
        if (this.startsLine) this.indent++;
      } else {
        if (this.startLine > 0 && this.startsAnother(byte)) this.close(at);
        this.startsLine = false;
        this.previous = byte;
        if (this.startLine > 0) {
          this.follow(byte, at);
        } else if (this.starts(byte, at)) {
          const end = this.layout === 'lines' ? chunk.indexOf(LF, at) : -1;
          // The usual case needs no look at its bytes: closed or not, a line ends its message if the next starts one.
          if (end > 0 && chunk[end + 1] === OPEN_OBJECT && byte === OPEN_OBJECT && chunk[end - 1] === CLOSE_OBJECT)
            at = end - 1;
          else this.follow(byte, at);
        }
      }
    }
  }

  protected finish(text: Buffer): Pick<Frame, 'value' | 'isWhole'> {
    let end = text.length;
    while (isBlank(text[end - 1])) end--;
    // Lines that were copied out of a list keep its commas.
    if (this.isClosed && text[end - 1] === COMMA) end--;
    const value = end === text.length ? text : text.subarray(0, end);
    const isWhole = this.isClosed && !this.isBroken;
    // simpleJSON functions misread a blank after a colon, so the blanks that only lay out the file have to go.
    const isLaidOut = this.layout === 'list' || (this.layout === 'lines' && this.line > this.startLine);
    this.inString = false;
    return { value: isWhole && isLaidOut && this.hasBlanks ? compact(value) : value, isWhole };
  }

  private endLine(at: number): void {
    const isCutInString = this.inString && this.layout !== 'rows';
    if (this.startLine > 0 && (this.depth === 0 || (isCutInString && this.line === this.startLine))) this.close(at);
    if (isCutInString) {
      this.isBroken = true;
      this.inString = false;
    }
    this.isEscaped = false;
    this.hasBlanks = true;
    this.startsLine = true;
    this.indent = 0;
    this.line++;
  }

  private startsAnother(byte: number): boolean {
    if (this.depth === 0) return this.layout !== 'lines' && [COMMA, CLOSE_LIST, OPEN_OBJECT].includes(byte);
    if (!this.startsLine || this.layout === 'rows' || this.indent > this.startIndent) return false;
    this.isFlat ||= this.previous === OPEN_OBJECT && byte === QUOTE;
    return !this.isFlat && !CONTINUES_A_VALUE.includes(byte);
  }

  /** Opens a frame, unless the byte only stands between values. */
  private starts(byte: number, at: number): boolean {
    if (byte === COMMA || byte === SEMICOLON || BYTE_ORDER_MARK.includes(byte)) return false;
    if (this.layout !== 'lines' && byte === (this.inList ? CLOSE_LIST : OPEN_LIST)) {
      this.inList = !this.inList;
      return false;
    }
    this.open(at);
    this.startIndent = this.indent;
    this.depth = 0;
    this.isContainer = byte === OPEN_OBJECT || byte === OPEN_LIST;
    this.isClosed = this.isBroken = this.hasBlanks = this.isFlat = false;
    return true;
  }

  private follow(byte: number, at: number): void {
    if (byte === QUOTE) this.inString = true;
    if (!this.isContainer || this.isClosed) return;
    if (byte === OPEN_OBJECT || byte === OPEN_LIST) this.depth++;
    if ((byte !== CLOSE_OBJECT && byte !== CLOSE_LIST) || --this.depth > 0) return;
    this.isClosed = true;
    // Whatever else stands on a message's only line is part of the message.
    if (this.layout !== 'lines' || this.line > this.startLine) this.close(at + 1);
  }
}
