// Many candidates at once, and scores with cases: real runs first, then written logs for the largest sizes.

import { expect, type Page } from "@playwright/test";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { exitOf, panel, row, test } from "./kit";
import { digestOf, Story, tree } from "./kit/story";

const rows = (page: Page, table: string) => page.getByRole("table", { name: table }).locator("tbody tr");

test("a parallel run shows each turn, then each case and pair of a rebased candidate", async ({ site, page }) => {
  const gates = join(site.root, "gates");
  mkdirSync(gates);
  const open = (gate: string) => writeFileSync(join(gates, gate), "");
  site.write({
    small: "10\n",
    large: "1000\n",
    "reference/job.sh": `
      [ "$(cat small)" = 10 ] || until [ -e "${gates}/measure" ]; do sleep 0.05; done
      echo "{\\"metric\\": $(cat "$CRUCIBLE_CASE")}" > "$OUT"`,
    "crucible.profile.toml": `measure = { caps = ["any"], local = { readable = ["${gates}"] } }`,
    "crucible.toml": `
      [agent]
      backend = "command"
      agent_cmd = '''
        until [ -e "${gates}/$CRUCIBLE_ITER" ]; do sleep 0.05; done
        if [ "$CRUCIBLE_ITER" = 1 ]; then echo 5 > small; else echo 250 > large; fi'''
      goal = "Lower both."
      [measure.job.oracle]
      command = 'sh "$REFERENCE_DIR/job.sh"'
      [[measure.task]]
      name = "speed"
      job = "oracle"
      direction = "lower"
      exclusive = false
      cases = ["small", "large"]`,
  });
  await page.goto((await site.serve()).link);
  const run = site.start(["run", "--iterations", "2", "--parallel", "2"]);
  const flying = panel(page, "Now").getByRole("listitem");
  await expect(flying).toHaveText([/#1.*agent's turn/, /#2.*agent's turn/]);
  open("1");
  await expect(flying).toHaveText([/#1.*speed\[/, /#2.*agent's turn/]);
  await expect(panel(page, "Now")).toContainText("1 turn, 1 reading");
  open("measure");
  await expect(row(page, "#1")).toContainText("kept");
  open("2");
  expect(await exitOf(run)).toBe(0);

  await row(page, "#2").getByRole("rowheader").click();
  await expect(page.getByRole("heading", { level: 1 })).toContainText(/kept.*rebased/);
  await expect(rows(page, "Cases")).toHaveText([/^small50%/, /^large250−75\.0%/]);
  await expect(rows(page, "Pairs").first().getByRole("cell")).toHaveText(["70.71", "35.36", "−50.0%", "candidate"]);
  await expect(panel(page, "speed[small]")).toBeVisible();
  await panel(page, "Comparison").getByRole("link", { name: "large" }).click();
  await expect(panel(page, "speed[large]")).toBeVisible();
  await page.keyboard.press("[");
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("#1 kept");
  await page.getByRole("link", { name: "Across candidates" }).click();
  await expect(page.getByText("gives a case of the score")).toBeVisible();
});

test("a run that waits for the model says until when, and why", async ({ site, page }) => {
  site.write({
    "crucible.toml": `
      judge = { measure_cmd = '''echo '{"valid": true, "score": 1}' ''', direction = "lower" }
      agent = { backend = "command", agent_cmd = "echo '<b>Limit</b> reached' >&2; exit 75", goal = "Lower it." }`,
  });
  await page.goto((await site.serve()).link);
  site.start(["run", "--iterations", "1"]);
  await expect(panel(page, "Now")).toContainText(/Waiting for the model until .*\d:\d\d.*<b>Limit<\/b> reached/s);
});

test("all of 256 candidates in flight are listed, and an estimate stands apart", async ({ site, page }) => {
  const told = new Story(site.state, tree(5), "story").begin(300).iterate(0, 0).iterate(1, 0);
  await site.keepAlive(told.engine);
  for (let iter = 2; iter < 258; iter++) {
    const [turn, digest] = [{ iter, id: told.id() }, digestOf(String(iter))];
    told.say("turn_started", { ...turn, priced: true });
    if (iter % 4 === 0) continue;
    told.say("turn_result", { ...turn, outcome: "edited", digest, note: "", secs: 1 });
    if (iter % 4 === 1) continue;
    const reading = told.read(iter);
    for (const { task, job } of told.tasks)
      told.say("task_started", { ...reading, id: told.id(), task, job, attempt: 1 });
  }
  told.flush();
  await page.goto((await site.serve()).link);
  const now = panel(page, "Now");
  await expect(now).toContainText("64 turns, 128 readings, 64 queued");
  await expect(now.getByRole("listitem")).toHaveCount(256);
  await expect(now.getByRole("listitem").last()).toHaveText("#257 queued");
  expect((await now.boundingBox())?.height).toBeLessThan(250);
  await now.getByRole("button", { name: "and 3 more" }).first().click();
  await expect(now.getByRole("listitem").first()).toContainText("task-4");
  await expect(page.locator(".stats")).toContainText(/Reported spend\$0\.\d\d.*Estimated spend\$[1-9]/);
  await page.setViewportSize({ width: 375, height: 700 });
  await expect.poll(() => page.evaluate(() => document.documentElement.scrollWidth)).toBe(375);
});

test("a comparison of 1,000 cases and 200 pairs can be searched and sorted", async ({ site, page }) => {
  const told = new Story(site.state, tree(2), "story").begin(1).iterate(0, 0).iterate(1, 0);
  const cases = Array.from({ length: 1000 }, (_, index) => {
    const change = index === 700 ? 0.5 : told.random() * 0.4 - 0.3;
    return { case: `<i>${index}</i>`, metric: index + 1, change, interval: [change - 0.05, change + 0.05] };
  });
  const pairs = Array.from({ length: 200 }, (_, index) => [40, [40, 41][index] ?? 36]);
  const kept = { iter: 1, digest: digestOf("1"), decision: "keep", score: 36, note: "", change: -0.1 };
  told.say("row", { row: { ...kept, cases, pairs } }).flush();
  await page.goto((await site.serve()).link);
  await row(page, "#1").getByRole("rowheader").click();
  const comparison = panel(page, "Comparison");
  await expect(comparison).toContainText("198 won, 1 lost, 1 tied");
  await expect(rows(page, "Pairs")).toHaveCount(200);
  await expect(rows(page, "Cases")).toHaveCount(100);
  await comparison.getByRole("button", { name: "worst first" }).click();
  await expect(rows(page, "Cases").first()).toHaveText("<i>700</i>701+50.0%+45.0% to +55.0%");
  await comparison.getByRole("button", { name: "Show all 1,000" }).click();
  await expect(rows(page, "Cases")).toHaveCount(1000);
  expect((await comparison.boundingBox())?.height).toBeLessThan(850);
  await comparison.getByRole("searchbox").fill(">999<");
  await expect(rows(page, "Cases")).toHaveCount(1);
  await page.setViewportSize({ width: 375, height: 700 });
  await expect.poll(() => page.evaluate(() => document.documentElement.scrollWidth)).toBe(375);
});
