// The page against real runs of the engine. Jobs wait at a gate that the test opens, so nothing depends on timing.

import { expect } from "@playwright/test";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { end, exitOf, panel, row, type Site, test } from "./kit";

/** The candidate with the value 9 loses its first attempt at `verify`, and its second waits for the gate. */
function domain(site: Site): { open: (gate: string) => void } {
  const gates = join(site.root, "gates");
  mkdirSync(gates);
  site.write({
    "value.txt": "10\n",
    "reference/job.sh": `
      value=$(cat value.txt)
      wait_for() { until [ -e "${gates}/$1" ]; do sleep 0.05; done; }
      if [ "$CRUCIBLE_TASK $value" = "verify 9" ]; then
        mkdir "${gates}/tried" && exit 75
        echo "first line"; wait_for more; echo "<b>second line</b>"; wait_for finish
      fi
      echo "{\\"metric\\": $value}" > "$OUT"`,
    "crucible.profile.toml": `measure = { caps = ["any"], local = { writable = ["${gates}"] } }`,
    "crucible.toml": `
      [agent]
      backend = "command"
      agent_cmd = 'echo $((3 * CRUCIBLE_ITER + 6)) > value.txt'
      goal = "Lower the value."
      [measure.job.oracle]
      command = 'sh "$REFERENCE_DIR/job.sh"'
      transport_exit_codes = [75]
      [measure.job.profiler]
      command = 'printf samples > "$OUT"'
      kind = "trace"
      trace_ext = "prof"
      [[measure.task]]
      name = "verify"
      job = "oracle"
      threshold = 10
      direction = "lower"
      [[measure.task]]
      name = "bench"
      job = "oracle"
      depends_on = ["verify"]
      exact = true
      exclusive = false
      direction = "lower"
      [[measure.task]]
      name = "profile"
      job = "profiler"
      depends_on = ["bench"]
      required = false`,
  });
  return { open: (gate) => writeFileSync(join(gates, gate), "") };
}

test("a run is followed through a retry, a reload and a restart of the server", async ({ site, page }) => {
  const gates = domain(site);
  const server = await site.serve();
  await page.goto(server.link);
  await expect(page.getByText("Nothing has been measured yet")).toBeVisible();
  expect(page.url()).not.toContain("token");

  const run = site.start(["run", "--iterations", "2"]);
  const retry = row(page, "#1").getByRole("gridcell", { name: "verify: running, attempt 2" });
  await expect(retry).toBeVisible();
  await expect(panel(page, "Now")).toContainText("running, attempt 2");
  await page.reload();
  await retry.click();

  const log = panel(page, "verify").getByLabel("Log");
  await expect(log).toContainText("first line");
  await end(server.process);
  await expect(page.getByText("The server is not answering")).toBeVisible();
  await expect(log).toContainText("first line");
  gates.open("more");
  await site.serve(new URL(server.origin).host);
  await expect(log).toContainText("<b>second line</b>");
  await expect(page.getByText("The server is not answering")).toBeHidden();

  gates.open("finish");
  await expect(page.getByRole("heading", { level: 1 })).toContainText("kept");
  await expect(panel(page, "verify").getByLabel("Output")).toContainText('"metric": 9');
  await expect(panel(page, "verify")).toContainText(/crucible regrade --digest \w{12} --task verify/);
  await expect(panel(page, "Timeline").getByLabel("verify, attempt 1: transport")).toBeVisible();
  await expect(panel(page, "Diff")).toContainText(/value\.txt.*-10.*\+9/);

  await panel(page, "Tasks").getByRole("link", { name: "profile" }).click();
  const download = page.waitForEvent("download");
  await page.getByRole("button", { name: "Download .prof" }).click();
  expect(readFileSync(await (await download).path(), "utf8")).toBe("samples");

  expect(await exitOf(run)).toBe(0);
  await page.goBack();
  await expect(page.getByRole("heading", { level: 1 })).toContainText("finished");
  await expect(row(page, "#2")).toContainText("discarded");
  await expect(row(page, "#2").getByRole("gridcell", { name: "bench: blocked" })).toBeVisible();
  await page.getByRole("columnheader", { name: "verify" }).click();
  await expect(page.getByText("1 of 3 candidates measured")).toBeVisible();
});

test("an attempt whose engine is killed stops showing as running", async ({ site, page }) => {
  domain(site);
  site.write({ "value.txt": "9\n" });
  await page.goto((await site.serve()).link);
  const measure = site.start(["measure"]);
  await expect(page.getByRole("gridcell", { name: "verify: running, attempt 2" })).toBeVisible();
  await end(measure);
  await expect(page.getByRole("gridcell", { name: "verify: no result, attempt 2" })).toBeVisible();
  await expect(page.getByRole("rowheader")).toContainText("interrupted");
});

test("the page of `measure --serve` has the verdict after the command has ended", async ({ site, page }) => {
  const gates = domain(site);
  site.write({ "value.txt": "9\n" });
  const measure = await site.open(["measure", "--serve=127.0.0.1:0"]);
  await page.goto(measure.link);
  await expect(page.getByRole("gridcell", { name: "verify: running, attempt 2" })).toBeVisible();
  gates.open("more");
  gates.open("finish");
  expect(await exitOf(measure.process)).toBe(0);
  await expect(page.getByText("The server has stopped")).toBeVisible();
  await expect(page.getByRole("rowheader")).toContainText("valid");
});

test("a run with a single command has no task columns, and shows that command's log", async ({ site, page }) => {
  site.write({
    "value.txt": "10\n",
    "measure.sh": `#!/bin/sh\necho measuring\necho "{\\"valid\\": true, \\"score\\": $(cat value.txt), \\"detail\\": {\\"size\\": 3}}"`,
    "crucible.toml": `
      judge = { measure_cmd = "./measure.sh", direction = "lower" }
      agent = { backend = "command", agent_cmd = "echo 7 > value.txt", goal = "Lower the value." }`,
  });
  expect(await exitOf(site.start(["run", "--iterations", "1"]))).toBe(0);
  await page.goto((await site.serve()).link);
  await expect(page.getByRole("columnheader")).toHaveText([/Candidate/, "Note"]);
  await row(page, "#1").getByRole("rowheader").click();
  await expect(panel(page, "measure_cmd").getByLabel("Log")).toContainText("measuring");
  await expect(panel(page, "The judge's detail")).toContainText('"size": 3');
  await expect(panel(page, "Tasks")).toBeHidden();
});
