// Reads a patch in git's format.

export interface Line {
  kind: "file" | "about" | "hunk" | "added" | "removed" | "same";
  text: string;
  before?: number;
  after?: number;
}

/** Within a hunk every line starts with a marker, so content cannot pose as a header. */
export function parsePatch(patch: string): Line[] {
  const lines: Line[] = [];
  let [inHunk, before, after] = [false, 0, 0];
  for (const text of patch.split("\n")) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(text);
    if (text.startsWith("diff --git ")) {
      // Both names are the same unless the file was renamed.
      const names = text.slice("diff --git ".length);
      lines.push({ kind: "file", text: /^"?a\/(.*)"? "?b\/\1"?$/.exec(names)?.[1] ?? names });
      inHunk = false;
    } else if (hunk) {
      [inHunk, before, after] = [true, Number(hunk[1]), Number(hunk[2])];
      lines.push({ kind: "hunk", text });
    } else if (inHunk && text.startsWith("+")) lines.push({ kind: "added", text, after: after++ });
    else if (inHunk && text.startsWith("-")) lines.push({ kind: "removed", text, before: before++ });
    else if (inHunk && text.startsWith(" ")) lines.push({ kind: "same", text, before: before++, after: after++ });
    else if (text && !/^(index|---|\+\+\+) /.test(text)) lines.push({ kind: "about", text });
  }
  return lines;
}
