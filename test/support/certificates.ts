// A private authority for tests, with a certificate for a server on loopback and one for a client.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';

export const KEY_PASSWORD = 'open sesame';

/** Gives the paths of the PEM files. The client is `CN=drift`, and `lockedKey` is its key under `KEY_PASSWORD`. */
export function makeCertificates(folder) {
  const openssl = (words, ...more) =>
    execFileSync('openssl', [...words.split(' '), ...more], { cwd: folder, stdio: 'pipe' });
  const issue = (name, more) =>
    openssl(`req -x509 -newkey rsa:2048 -nodes -subj /CN=${name} -keyout ${name}.key -out ${name}.pem${more}`);
  const signed = ' -CA authority.pem -CAkey authority.key -addext basicConstraints=CA:FALSE';
  issue('authority', '');
  issue('server', `${signed} -addext subjectAltName=IP:127.0.0.1`);
  issue('drift', signed);
  openssl('pkcs8 -topk8 -in drift.key -out locked.key -passout', `pass:${KEY_PASSWORD}`);
  const path = (name) => join(folder, name);
  return {
    authority: path('authority.pem'),
    server: { cert: path('server.pem'), key: path('server.key') },
    client: { cert: path('drift.pem'), key: path('drift.key'), lockedKey: path('locked.key') },
  };
}
