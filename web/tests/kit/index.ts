// The real binary in a throwaway folder, and a page that may not throw.

import { test as base, expect, type Page } from "@playwright/test";
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";

export const TOKEN = "a-token-for-tests";

export interface Served {
  process: ChildProcess;
  link: string;
  origin: string;
}

export class Site {
  readonly root = mkdtempSync(join(tmpdir(), "crucible-page-"));
  readonly project = join(this.root, "project");
  readonly state = join(this.project, ".crucible");
  readonly #children: ChildProcess[] = [];

  constructor(readonly binary: string) {
    mkdirSync(this.project);
  }

  write(files: Record<string, string>): void {
    for (const [name, text] of Object.entries(files)) {
      const path = join(this.project, name);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, text, { mode: 0o755 });
    }
  }

  start(args: string[], program = this.binary, token = TOKEN): ChildProcess {
    const env = { ...process.env, CRUCIBLE_SERVE_TOKEN: token };
    const child = spawn(program, args, { cwd: this.project, env, stdio: ["ignore", "pipe", "pipe"] });
    this.#children.push(child);
    child.stdout.resume();
    child.stderr.resume();
    return child;
  }

  /** Runs a command that prints a link. */
  open(args: string[], token = TOKEN): Promise<Served> {
    const child = this.start(args, this.binary, token);
    let printed = "";
    return new Promise((done, fail) => {
      const look = (chunk: Buffer) => {
        const link = /(http:\S+)\s/.exec((printed += chunk.toString()))?.[1];
        if (link) done({ process: child, link, origin: new URL(link).origin });
      };
      child.stdout?.on("data", look);
      child.stderr?.on("data", look);
      child.on("error", fail).on("close", () => fail(new Error(`it printed no link:\n${printed}`)));
    });
  }

  serve(listen = "127.0.0.1:0", token = TOKEN): Promise<Served> {
    return this.open(["serve", "--state-dir", this.state, "--listen", listen], token);
  }

  /** Stands in for a living engine, by holding its lock. */
  async keepAlive(engine: string): Promise<ChildProcess> {
    mkdirSync(join(this.state, "engines"), { recursive: true });
    const holder = this.start(
      ["--no-fork", join(this.state, "engines", engine), "sh", "-c", "echo; exec sleep 3600"],
      "flock",
    );
    if (holder.stdout) await once(holder.stdout, "data");
    return holder;
  }

  async close(): Promise<void> {
    await Promise.all(this.#children.map((child) => end(child)));
    await once(spawn("chmod", ["-R", "u+rwX", this.root]), "exit");
    rmSync(this.root, { recursive: true, maxRetries: 5 });
  }
}

/** Its exit status, once it has ended by itself. */
export async function exitOf(child: ChildProcess): Promise<number | null> {
  if (child.exitCode === null && child.signalCode === null) await once(child, "exit");
  return child.exitCode;
}

export async function end(child: ChildProcess, signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
  child.kill(signal);
  await exitOf(child);
}

export const test = base.extend<{ site: Site }>({
  // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern
  site: async ({}, provide, { project }) => {
    const built = `../../../target/${project.name === "bench" ? "release" : "debug"}/crucible`;
    const site = new Site(resolve(process.env.CRUCIBLE ?? join(import.meta.dirname, built)));
    await provide(site);
    await site.close();
  },
  page: async ({ page }, provide) => {
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on(
      "console",
      (message) => /Content.Security.Policy|Trusted/i.test(message.text()) && faults.push(message.text()),
    );
    await provide(page);
    expect(faults).toEqual([]);
  },
});

/** The grid's row for a candidate, such as `#3`. */
export function row(page: Page, candidate: string) {
  return page.getByRole("row").filter({ has: page.getByText(candidate, { exact: true }) });
}

export function panel(page: Page, name: string) {
  return page.getByRole("region", { name, exact: true });
}
