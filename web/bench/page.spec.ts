// `npm run bench`: how fast the index and the page are. It prints figures and asserts none of them.

import { expect, type Page } from "@playwright/test";
import { execFileSync } from "node:child_process";
import { readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Runs } from "../src/api.gen";
import { end, type Served, type Site, test, TOKEN } from "../tests/kit";
import { Story, tree } from "../tests/kit/story";

const middle = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1] ?? NaN;
const spread = (ms: number[]) =>
  `median ${middle(ms).toFixed(0)} ms, worst ${Math.max(...ms).toFixed(0)} ms of ${ms.length}`;
const megabytes = (bytes: number) => `${(bytes / 1e6).toFixed(0)} MB`;

interface Usage {
  cpuMs: number;
  peakBytes: number;
}

function usageOf({ process }: Served): Usage {
  const read = (file: string) => readFileSync(`/proc/${process.pid ?? 0}/${file}`, "utf8");
  const [user = 0, system = 0] = read("stat").split(" ").slice(13, 15).map(Number);
  return { cpuMs: 10 * (user + system), peakBytes: 1024 * Number(/VmHWM:\s*(\d+)/.exec(read("status"))?.[1]) };
}

function write(site: Site, tasks: number, enough: (story: Story, iter: number) => boolean) {
  const story = new Story(site.state, tree(tasks), "bench").begin(10_000);
  let candidates = 0;
  while (!enough(story, candidates)) story.iterate(candidates++, 0.7 / tasks);
  return { story: story.flush(), candidates };
}

async function indexed({ origin }: Served, candidates: number): Promise<void> {
  for (;;) {
    const response = await fetch(`${origin}/api/runs`, { headers: { Authorization: `Bearer ${TOKEN}` } });
    const { runs, behind } = (await response.json()) as Runs;
    if (!behind && runs[0]?.candidates === candidates) return;
    await sleep(50);
  }
}

/** When the frame that first holds all of `selectors` has been painted, in milliseconds since the epoch. */
function painted(selectors: string[]): Promise<number> {
  return new Promise((done) => {
    const look = () => {
      if (!selectors.every((selector) => document.querySelector(selector))) return;
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(() => done(Date.now())));
    };
    const observer = new MutationObserver(look);
    observer.observe(document, { subtree: true, childList: true, attributes: true });
    look();
  });
}

async function firstPaint(page: Page, link: string, selectors: string[]): Promise<number[]> {
  const times = [];
  for (let round = 0; round < 7; round++) {
    await page.goto("about:blank");
    await page.goto(link, { waitUntil: "commit" });
    times.push((await page.evaluate(painted, selectors)) - (await page.evaluate(() => performance.timeOrigin)));
  }
  return times;
}

for (const tasks of [5, 1000]) {
  test(`a million events, ${tasks} tasks a candidate`, async ({ site }) => {
    const { candidates } = write(site, tasks, (story) => story.events >= 1_000_000);
    const log = join(site.state, "session.jsonl");
    const [times, floors, usages]: [number[], number[], Usage[]] = [[], [], []];
    for (let round = 0; round < 3; round++) {
      const hashing = performance.now();
      execFileSync("sha256sum", [log]);
      floors.push(performance.now() - hashing);

      rmSync(join(site.state, "index.sqlite"), { force: true });
      const began = performance.now();
      const server = await site.serve();
      await indexed(server, candidates);
      times.push(performance.now() - began);
      usages.push(usageOf(server));
      await end(server.process, "SIGTERM");
    }

    console.log(`  indexed in: ${spread(times)}; processor time: ${spread(usages.map(({ cpuMs }) => cpuMs))}`);
    console.log(`  peak memory: ${megabytes(Math.max(...usages.map(({ peakBytes }) => peakBytes)))}`);
    console.log(
      `  ${candidates} candidates, a log of ${megabytes(statSync(log).size)}; sha256sum of the log: ${spread(floors)}`,
    );
  });
}

for (const [candidates, tasks] of [
  [10_000, 8],
  [100, 1000],
] as const) {
  test(`the page with ${candidates} candidates of ${tasks} tasks`, async ({ site, page }) => {
    const { story } = write(site, tasks, (_, iter) => iter === candidates);
    await site.keepAlive(story.engine);
    const server = await site.serve();
    await indexed(server, candidates);
    const link = (view: string) => server.link.replace("/#", `${view}#`);
    const views = {
      candidate: [link("/runs/bench/candidates/0"), ".inspector pre"],
      task: [link("/runs/bench/task?name=task-0"), ".marks"],
      run: [server.link, ".marks", ".cell[data-tone]"],
    };
    for (const [view, [address = "", ...selectors]] of Object.entries(views)) {
      console.log(`  first paint of a ${view}: ${spread(await firstPaint(page, address, selectors))}`);
    }

    const job = { ...story.read(candidates), task: "task-0", job: "oracle" };
    const delays = [];
    for (let attempt = 1; attempt <= 40; attempt++) {
      const seen = page.evaluate(painted, [
        `.cell[aria-label^="task-0: running${attempt > 1 ? `, attempt ${attempt}` : ""}"]`,
      ]);
      await sleep(100 + 100 * story.random());
      if (attempt > 1) story.say("task_result", { ...job, attempt: attempt - 1, status: "transport", secs: 0 });
      const written = Date.now();
      story.say("task_started", { ...job, attempt }).flush();
      delays.push((await seen) - written);
    }
    await expect(page.getByRole("region", { name: "Now" })).toContainText("attempt 40");
    console.log(`  from the log to the screen: ${spread(delays)}`);
  });
}
