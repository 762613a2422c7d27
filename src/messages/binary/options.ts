// The library's users import this type, so it stands apart from the files that need Node's own types.
export interface SchemaOptions {
  /** A Confluent-compatible registry, with any login in the URL. Default: `SCHEMA_REGISTRY_URL`. */
  readonly schemaRegistry?: string;
  /** A copy of the server's `format_schemas` folder. */
  readonly formatSchemas?: string;
  readonly signal?: AbortSignal;
}
