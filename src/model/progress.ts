/** Says what long work is doing. Each line replaces the one before it. */
export type Progress = (line: string) => void;
