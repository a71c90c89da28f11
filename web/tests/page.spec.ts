// The page against written logs: its size, its keyboard, its lock, and text that must stay text.

import { expect } from "@playwright/test";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { end, panel, row, type Site, test, TOKEN } from "./kit";
import { Story, tree } from "./kit/story";

function story(site: Site, candidates: number, tasks: number): Story {
  const told = new Story(site.state, tree(tasks), "story").begin(candidates);
  for (let iter = 0; iter < candidates; iter++) told.iterate(iter, 0);
  return told.flush();
}

test("the grid draws only what is in view, and the keyboard reaches the rest", async ({ site, page }) => {
  story(site, 120, 120);
  await page.goto((await site.serve()).link);
  await expect(row(page, "#119")).toBeVisible();
  expect(await page.getByRole("gridcell").count()).toBeLessThan(2000);

  await page.getByRole("grid").focus();
  for (const key of ["Control+End", "End", "ArrowUp"]) await page.keyboard.press(key);
  await expect(row(page, "#1").getByRole("gridcell", { name: "task-119:" })).toBeInViewport();
  await page.keyboard.press("Enter");
  await expect(page).toHaveURL(/candidates\/1\?task=task-119$/);
  await expect(panel(page, "task-119")).toBeVisible();
  await page.keyboard.press("]");
  await expect(page.getByRole("heading", { level: 1 })).toContainText("#2");

  await page.getByRole("link", { name: "story" }).click();
  await page.getByRole("searchbox").fill("k-77");
  await page.reload();
  await expect(page.getByRole("columnheader")).toHaveText([/Candidate/, "task-77", "Note"]);
});

test("new candidates do not move the rows that are being read", async ({ site, page }) => {
  const told = story(site, 80, 2);
  await page.goto((await site.serve()).link);
  await expect(row(page, "#79")).toBeVisible();
  await page.getByRole("grid").evaluate((grid) => grid.scrollTo(0, 1800));
  await expect(row(page, "#38")).toBeVisible();
  const before = await row(page, "#38").boundingBox();
  told.iterate(80, 0).iterate(81, 0).flush();
  await expect(page.getByRole("grid")).toHaveAttribute("aria-rowcount", "83");
  await expect.poll(() => row(page, "#38").boundingBox()).toEqual(before);
});

test("names, goals and notes stay text, and every view fits a phone", async ({ site, page }) => {
  const name = `<img src=x> it's ../?a=1&b#c ${"long".repeat(40)}`;
  const told = new Story(site.state, [{ task: name, job: name, required: true, depends_on: [] }], "<i>run</i>");
  told.begin(1, name).iterate(0, 0).iterate(1, 1).flush();
  const { link, origin } = await site.serve();
  const outside: string[] = [];
  page.on("request", (request) => request.url().startsWith(origin) || outside.push(request.url()));
  const shows = async (text: string) => {
    await expect(page.locator("main")).toContainText(text);
    await expect(page.locator("main img, main i")).toHaveCount(0);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(375);
  };
  await page.setViewportSize({ width: 375, height: 700 });
  await page.goto(link);
  await shows("<i>run</i>");
  await row(page, "#1").getByRole("gridcell").first().click();
  await shows(`--task '${name.replace("'", `'\\''`)}'`);
  await page.getByRole("link", { name: "Across candidates" }).click();
  await page.reload();
  await shows("1 of 2 candidates measured");
  await page.getByRole("link", { name: "Runs" }).click();
  await shows(name);
  expect(outside).toEqual([]);
});

test("without the token there is no data, and a new server's link unlocks an old tab", async ({ site, page }) => {
  story(site, 2, 2);
  const first = await site.serve();
  await page.goto(`${first.origin}/runs/story`);
  await expect(page.getByText("This page needs a token")).toBeVisible();
  await page.getByLabel("Link or token").fill(TOKEN);
  await page.keyboard.press("Enter");
  await expect(row(page, "#1")).toBeVisible();

  await end(first.process, "SIGTERM");
  await expect(page.getByText("The server has stopped")).toBeVisible();
  const second = await site.serve(new URL(first.origin).host, "another+token&");
  await expect(page.getByText("The server does not know this token")).toBeVisible();
  await (await page.context().newPage()).goto(second.link);
  await expect(row(page, "#1")).toBeVisible();
});

test("a waiting job says why, and lines that were left out are announced", async ({ site, page }) => {
  const told = story(site, 1, 2);
  await site.keepAlive(told.engine);
  await page.goto((await site.serve()).link);
  const job = { ...told.read(1), id: told.id(), task: "task-0", job: "oracle", attempt: 1 };
  told
    .say("task_started", job)
    .say("task_waiting", { ...job, reason: "no GPU is free" })
    .flush();
  await expect(row(page, "#1")).toContainText("no GPU is free");
  appendFileSync(join(site.state, "session.jsonl"), 'torn\n{"v": 2, "kind": "row", "ts": 0}\n');
  await expect(page.getByText("1 damaged line")).toBeVisible();
  await expect(page.getByText("A newer Crucible wrote 1 line")).toBeVisible();
});
