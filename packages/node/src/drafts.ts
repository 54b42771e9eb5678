// What is said of drafts, the forks of a workspace.

/** A draft at one moment. */
export interface Draft {
  name: string;
  /** In seconds since 1970. */
  created: number;
  /** What it takes on disk, less what it shares. */
  bytes: number;
  /** How many files have changes that are not applied. */
  changes: number;
  commits: number;
  ports: { sandbox: number; host: number }[];
  inUse: boolean;
}

/** A commit that was made in a draft. */
export interface DraftCommit {
  id: string;
  branch: string;
  subject: string;
}

/** A file or a symlink that a draft has changed. */
export interface DraftFile {
  path: string;
  action: "create" | "change" | "delete";
  /** Whether the host, an install, a build or CI would run or obey it. */
  runsLater: boolean;
  diff: string;
}

/** What a draft has that is not applied. Commands wrote it, so escape it before you show it. */
export interface DraftDiff {
  commits: DraftCommit[];
  /** Those that would run later come first. */
  files: DraftFile[];
  /** All of it, as `pinfold draft diff` prints it. */
  text: string;
}

/** What applying or updating a draft did. */
export interface Merged {
  changed: string[];
  /** Those of them that the host would run, and that wait for review. */
  held: string[];
  /** An apply that finds any changes nothing. An update leaves markers in the draft. */
  conflicts: string[];
  /** How many the current branch has gained. */
  commits: number;
  /** The other branches and tags that were created or moved. */
  branches: string[];
}
