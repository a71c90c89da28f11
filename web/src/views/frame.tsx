// What surrounds every view: where you are, whether the page is live, and what is wrong.

import { useLayoutEffect, useState } from "preact/hooks";
import type { Run } from "../api.gen";
import { type Link, link, pulse } from "../data/connection";
import { type Route, to } from "../data/route";
import { saved, useStore } from "../data/store";
import { acceptToken, token } from "../data/token";
import { candidateName, count, percent, runName } from "../format";
import { Empty, useTitle } from "../parts/layout";
import { Badge, Icon, type Tone } from "../parts/status";

const LINKS: Record<Link, [word: string, tone: Tone]> = {
  connecting: ["Connecting", "idle"],
  live: ["Live", "good"],
  stopped: ["Server stopped", "idle"],
  lost: ["Disconnected", "warn"],
  locked: ["Locked", "warn"],
};
const THEMES = ["system", "light", "dark"];

export function TopBar({ route, runs }: { route: Route; runs: Run[] }) {
  const [word, tone] = LINKS[useStore(link)];
  const here = "run" in route ? route.run : undefined;
  const other = here === undefined ? undefined : runs.find((run) => run.live && run.name !== here);
  return (
    <header class="top">
      <a class="brand" href="/" aria-label="Crucible: the latest run">
        <img src="/icon.svg" alt="" width={22} height={22} />
        <span>Crucible</span>
      </a>
      <nav aria-label="Breadcrumbs">
        <a href={to.runs}>Runs</a>
        {here !== undefined && <a href={to.run(here)}>{runName(here)}</a>}
        {route.view === "candidate" && <span>{candidateName(route.run, route.name)}</span>}
        {route.view === "task" && <span>{route.name}</span>}
      </nav>
      {other && (
        <a class="elsewhere" href={to.run(other.name)}>
          <Badge status="running" word={runName(other.name)} />
        </a>
      )}
      <span class="link" role="status" data-tone={tone}>
        {word}
      </span>
      <Theme />
    </header>
  );
}

function Theme() {
  const [theme, setTheme] = useState(() => saved.get("crucible-theme") ?? "system");
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
    saved.set("crucible-theme", theme);
  }, [theme]);
  const next = THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length] ?? "system";
  const label = `Theme: ${theme}. Change to ${next}`;
  return (
    <button class="ghost" title={label} aria-label={label} onClick={() => setTheme(next)}>
      <Icon shape="theme" />
    </button>
  );
}

export function Notices() {
  const state = useStore(link);
  const { indexed = 0, size = 0, behind = false, newer = 0, problem = null } = useStore(pulse) ?? {};
  const notices: [unknown, Tone, string][] = [
    [
      state === "lost",
      "warn",
      "The server is not answering. What you see may be out of date; the page reconnects by itself.",
    ],
    [
      state === "stopped",
      "idle",
      "The server has stopped, and this is the last that it knew. `crucible serve` starts one.",
    ],
    [problem, "bad", `The page cannot keep up with the log: ${problem ?? ""}`],
    [state === "live" && behind, "busy", `Reading the log: ${percent(indexed / size)} done.`],
    [
      newer,
      "warn",
      `A newer Crucible wrote ${count(newer, "line")} of the log, left out here. Upgrade to see everything.`,
    ],
  ];
  return (
    <div class="notices" aria-live="polite">
      {notices.map(([shown, tone, text], index) =>
        shown ? (
          <p key={index} class="remark" data-tone={tone}>
            {text.split("`").map((part, at) => (at % 2 ? <code key={at}>{part}</code> : part))}
          </p>
        ) : null,
      )}
    </div>
  );
}

/** A torn line stays in the log for good and cannot be mended, so it gets a footnote and not a notice. */
export function Footnote() {
  const damaged = useStore(pulse)?.damaged;
  return damaged ? <footer class="quiet">Left out: {count(damaged, "damaged line")} of the log.</footer> : null;
}

export function Locked() {
  const [text, setText] = useState("");
  const refused = useStore(token) !== "";
  useTitle("Locked");
  const submit = (event: Event) => {
    event.preventDefault();
    acceptToken(text);
  };
  return (
    <Empty title={refused ? "The server does not know this token" : "This page needs a token"}>
      <p>
        Open the link that Crucible printed, or paste it here. Each server makes a new token, unless{" "}
        <code>CRUCIBLE_SERVE_TOKEN</code> is set.
      </p>
      <form onSubmit={submit}>
        <input
          type="password"
          autocomplete="off"
          aria-label="Link or token"
          placeholder="Link or token"
          value={text}
          onInput={(event) => setText(event.currentTarget.value)}
        />
        <button type="submit">Unlock</button>
      </form>
    </Empty>
  );
}
