import { z } from 'zod';
import { messageOf } from '../model/error.js';
import { parsePath } from '../model/path.js';
import { listSome } from '../model/text.js';

export const dottedPath = z.string().transform((text, context) => {
  try {
    return parsePath(text);
  } catch (error) {
    context.addIssue(messageOf(error));
    return z.NEVER;
  }
});

/** An object that refuses a key it does not know, and lists the ones it does. */
export function closedObject<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? `unknown key "${issue.keys.join('", "')}" (the keys here are ${Object.keys(shape).join(', ')})`
        : undefined,
  });
}

export function describeIssues(error: z.ZodError): string {
  return listSome(
    error.issues.map(({ path, message }) => (path.length > 0 ? `at ${z.core.toDotPath(path)}: ${message}` : message)),
  );
}
