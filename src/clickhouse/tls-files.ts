import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import { DriftError } from '../model/error.js';

export type Environment = Readonly<Record<string, string | undefined>>;

/** Options of Node's `tls.connect`. */
export interface TlsFiles {
  readonly ca: Buffer | undefined;
  readonly cert: Buffer | undefined;
  readonly key: Buffer | undefined;
  readonly passphrase: string | undefined;
}

function pemFile(env: Environment, name: string): Buffer | undefined {
  const path = env[name];
  try {
    return path ? readFileSync(path) : undefined;
  } catch (error) {
    // The value is not repeated, since it may be the key itself.
    throw new DriftError(`${name} must be the path of a PEM file that this user can read.`, { cause: error });
  }
}

/** The authority and the client's certificate that the environment names for a peer. */
export function readTlsFiles(env: Environment, peer: 'CLICKHOUSE' | 'KAFKA'): TlsFiles {
  const [ca, cert, key] = ['CA', 'CERTIFICATE', 'KEY'].map((part) => pemFile(env, `${peer}_SSL_${part}_LOCATION`));
  const files = { ca, cert, key, passphrase: env[`${peer}_SSL_KEY_PASSWORD`] };
  if (!cert !== !key)
    throw new DriftError(
      `A client certificate needs both ${peer}_SSL_CERTIFICATE_LOCATION and ${peer}_SSL_KEY_LOCATION.`,
    );
  try {
    if (cert) createSecureContext(files);
  } catch (error) {
    throw new DriftError(
      `Cannot use the client certificate. ${peer}_SSL_KEY_LOCATION must be its key, and a locked key needs ${peer}_SSL_KEY_PASSWORD.`,
      { cause: error },
    );
  }
  return files;
}
