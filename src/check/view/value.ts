import type { Path } from '../../model/path.js';
import type { SqlType } from '../../sql/types.js';
import type { CallTerm, Site, Term, Variable } from './term.js';

/** JSON text that the view parses: a message column, or an expression that prepares one. */
export interface Document {
  /** Gives a String that is never NULL. */
  readonly sql: string;
  readonly column: string;
}

/** An element that is taken by a constant position. */
export interface Picked {
  /** The list's path, and SQL for its JSON text. */
  readonly path: Path;
  readonly list: string;
  readonly index: string;
}

/** A place in a message, with the extraction that reaches it. */
export interface Origin {
  readonly document: Document;
  readonly path: Path;
  /** `null` for the message itself, and for a column that the Kafka table parses. */
  readonly extraction: CallTerm | null;
  /** The path of the extraction's first argument. */
  readonly base: Path;
  /** The path of the extraction's result. It is shorter than `path` inside a tuple, an array or a map. */
  readonly extracted: Path;
  /** The first call that takes an element out of an extracted tuple, and that tuple's path. */
  readonly projection?: { readonly call: CallTerm; readonly from: Path };
  /** The origin of the extraction's first argument, where that is an extraction too. */
  readonly via?: Origin | undefined;
  /** The typed Kafka table's column. */
  readonly kafkaColumn?: string;
  /** The paths on the way at which a string is parsed as JSON. */
  readonly embedded: readonly Path[];
  /** The path of an unnamed tuple on the way. */
  readonly positional?: Path;
  /** One element is picked by its index, so the other elements say nothing about this one. */
  readonly isIndexed?: boolean;
  /** Those on the way whose index is a constant. */
  readonly picked?: readonly Picked[];
  /** `simpleJSON*` searches the text for this path's last key, at any depth. */
  readonly isLoose?: boolean;
  /** Where the message column's name is written, if an alias has taken that name. */
  readonly shadow?: Site;
}

interface Common {
  readonly sql: string;
  /** Terms that only decide which value this is, such as the condition of an `if`. */
  readonly conditions: readonly Term[];
}

/** A value of the message, at most converted to another type. Several origins are fallbacks for each other. */
export interface Field extends Common {
  readonly kind: 'field';
  readonly origins: readonly Origin[];
  /** SQL for the JSON text that it should stand for, `''` where that is missing. Empty where it cannot be told. */
  readonly raws: readonly string[];
  readonly type: SqlType;
  /** Where the last extraction, or the last step into its result, is written. */
  readonly site: Site | null;
  /** Its strings are JSON text, as those of `JSONExtractRaw` are. */
  readonly isJson: boolean;
  /** Only the path's presence, length or keys are asked for. */
  readonly isPresence?: boolean;
  /** The calls that changed its type, innermost first. */
  readonly conversions: readonly CallTerm[];
  /** The extraction's result comes through untouched. */
  readonly isBare: boolean;
  /** What a missing value becomes: NULL, the type's zero, or something that the view chose. */
  readonly whenMissing: 'null' | 'zero' | 'chosen';
  /** Values that the view turns into NULL on purpose. */
  readonly blanks: readonly string[];
  /** For a filtered, sliced or sorted array: the array before that step. */
  readonly drawnFrom?: Field;
  /** An epoch is divided down to a coarser unit on purpose. */
  readonly isScaled?: boolean;
}

/** The result of `arrayMap`. */
export interface List extends Common {
  readonly kind: 'list';
  readonly variables: readonly Variable[];
  readonly element: Value;
}

export interface Tuple extends Common {
  readonly kind: 'tuple';
  readonly items: readonly Value[];
  /** The names that a cast has given its elements. */
  readonly names?: readonly (string | null)[];
}

/** Anything else: nothing is claimed about it, but its parts are followed. */
export interface Computed extends Common {
  readonly kind: 'computed';
  readonly term: Term | null;
}

export type Value = Field | List | Tuple | Computed;

export const computed = (term: Term): Computed => ({ kind: 'computed', sql: term.sql, term, conditions: [] });

/**
 * The field that lies `segments` further down. `raw` makes its JSON text from that of the outer field. Each origin
 * gets those of the `marks` that it does not have yet.
 */
export function descend(
  field: Field,
  segments: Path,
  raw: (outer: string) => string,
  marks: Pick<Origin, 'projection' | 'positional' | 'isIndexed' | 'shadow'> = {},
): Field {
  const origins = field.origins.map((origin) => ({
    ...origin,
    path: [...origin.path, ...segments],
    projection: origin.projection ?? marks.projection,
    positional: origin.positional ?? marks.positional,
    isIndexed: origin.isIndexed || marks.isIndexed,
    shadow: origin.shadow ?? marks.shadow,
  }));
  return { ...field, origins, raws: field.raws.map(raw) };
}

export const isWholeMessage = (value: Value): boolean =>
  value.kind === 'field' && value.origins.every((origin) => origin.path.length === 0 && !origin.extraction);

/** An origin and those of the extractions that it reads from, innermost first. */
export const chainOf = (origin: Origin | undefined): Origin[] => (origin ? [origin, ...chainOf(origin.via)] : []);
