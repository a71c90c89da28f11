// The page's pure functions.

import { expect, test } from "@playwright/test";
import { execFileSync } from "node:child_process";
import { duration, indentJson, number, plainText, shellWord } from "../src/format";
import { scaleFor } from "../src/parts/scale";
import { layOut, NODE } from "../src/views/candidate/layers";
import { parsePatch } from "../src/views/candidate/patch";

test("numbers and durations are short", () => {
  expect([0, 12.3456, 123456.7, 0.000123456, -1e-5, 2e12].map(number).join(" ")).toBe(
    "0 12.35 123,457 1.23e-4 -1e-5 2e12",
  );
  expect([0.0004, 0.9999, 59.7, 61, 5400].map(duration)).toEqual(["1 ms", "1 s", "1 min", "1 min 1 s", "1 h 30 min"]);
});

test("a shell reads a quoted word back as it was", () => {
  for (const word of ["plain", "", "it's", '$(echo x) `y` \\ "z"\n*']) {
    expect(execFileSync("sh", ["-c", `printf %s ${shellWord(word)}`], { encoding: "utf8" })).toBe(word);
  }
});

test("indenting JSON changes only its white space", () => {
  const text = String.raw`{"a": NaN, "b, {": "x\": [", "c": [1, 2], "d": [{"e": 12345678901234567890}], "f": {}}`;
  const indented = indentJson(text);
  expect(indented.replace(/\s/g, "")).toBe(text.replace(/\s/g, ""));
  expect(indented).toContain(String.raw`  "b, {": "x\": [",` + '\n  "c": [1, 2],\n');
});

test("a log shows what a terminal would", () => {
  expect(plainText("\x1b[31mred\x1b[0m\r\n1%\r50%\r")).toBe("red\n50%");
});

test("an axis holds any values", () => {
  for (const values of [[], [0], [5, 5], [-3, 8], [1e-9, 4], [1, 1 + 1e-15], [-1.7e308, 1.7e308], [1e-300, 1e300]]) {
    const { place, ticks } = scaleFor(values);
    for (const value of [...values, ...ticks]) expect(Math.abs(place(value) - 0.5)).toBeLessThanOrEqual(0.5);
    expect(ticks.length).toBeLessThan(10);
  }
  expect(scaleFor([1, 100]).place(10)).toBeCloseTo(0.5);
});

test("tasks lie to the right of their dependencies and never overlap", () => {
  for (let seed = 1; seed < 40; seed++) {
    const graph = Array.from({ length: 14 }, (_, task) =>
      [...Array(task).keys()].filter((other) => (seed * task + other * other) % 5 === 0),
    );
    const { places } = layOut(graph);
    const clashes = places.flatMap((place, task) =>
      places
        .slice(0, task)
        .filter(({ x, y }, other) =>
          graph[task]?.includes(other)
            ? x + NODE.width > place.x
            : x === place.x && Math.abs(y - place.y) < NODE.height,
        ),
    );
    expect(clashes).toEqual([]);
  }
});

test("a changed line cannot pose as a patch's header", () => {
  const lines = parsePatch("diff --git a/a b b/a b\n--- a/a b\n+++ b/a b\n@@ -3,2 +3,2 @@\n same\n--- old\n+++ new\n");
  expect(lines.map(({ kind }) => kind)).toEqual(["file", "hunk", "same", "removed", "added"]);
  expect([lines[0]?.text, lines[3]?.before, lines[4]?.after]).toEqual(["a b", 4, 4]);
});
