// A candidate's heading, its figures, and the agent's turn that made it.

import { useLayoutEffect } from "preact/hooks";
import type { CandidateDetail, Job, Run } from "../../api.gen";
import { go, to } from "../../data/route";
import { candidateName, change, count, duration, money, number, runName, shortDigest } from "../../format";
import { Copy, Panel, Remark, Stat } from "../../parts/layout";
import { Badge, Icon, isOpen, toneOf } from "../../parts/status";
import { Ago, Elapsed } from "../../parts/time";
import { Change } from "../run/summary";
import { winner } from "./comparison";
import { Log } from "./log";

interface Props {
  run: Run;
  detail: CandidateDetail;
}

export function Heading({ run, detail }: Props) {
  const { candidate, commit, isolation, image, elsewhere } = detail;
  return (
    <header class="heading">
      <h1>
        {candidateName(run.name, candidate.name)} <Badge status={candidate.standing} />
        {detail.rebased && (
          <span
            class="tag"
            data-tone="plain"
            title="The incumbent moved during its turn, so its change was merged onto the new one."
          >
            rebased
          </span>
        )}
      </h1>
      <p class="meta">
        {candidate.digest && (
          <Copy text={candidate.digest} what="the digest">
            {shortDigest(candidate.digest)}
          </Copy>
        )}
        {commit && (
          <span>
            commit <code>{commit.slice(0, 10)}</code>
          </span>
        )}
        {isolation && <span title={image ?? undefined}>isolation: {isolation}</span>}
        <Ago time={candidate.updated} />
        {elsewhere.length > 0 && (
          <span>
            same digest as{" "}
            {elsewhere.slice(0, 3).map((place, index) => (
              <>
                {index > 0 && ", "}
                <a href={to.candidate(place.run, place.candidate)}>
                  {place.run !== run.name && runName(place.run)} {candidateName(place.run, place.candidate)}
                </a>
              </>
            ))}
          </span>
        )}
      </p>
      <nav class="neighbours" aria-label="Other candidates">
        <Neighbour run={run.name} name={detail.older} shortcut="[" />
        <Neighbour run={run.name} name={detail.newer} shortcut="]" />
      </nav>
      {candidate.note &&
        (candidate.score === null ? (
          <Remark tone={toneOf(candidate.standing)} text={candidate.note} />
        ) : (
          <p class="lede" title={candidate.note}>
            {candidate.note}
          </p>
        ))}
    </header>
  );
}

function Neighbour({ run, name, shortcut }: { run: string; name: string | null; shortcut: "[" | "]" }) {
  const href = name === null ? null : to.candidate(run, name);
  useLayoutEffect(() => {
    const press = (event: KeyboardEvent) => {
      if (href && event.key === shortcut && !event.metaKey) go(href);
    };
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  }, [href, shortcut]);
  if (name === null || href === null) return null;
  return (
    <a
      class="button"
      href={href}
      title={`${shortcut === "[" ? "Older" : "Newer"} (${shortcut})`}
      aria-keyshortcuts={shortcut}
    >
      {shortcut === "[" && <Icon shape="left" />}
      {candidateName(run, name)}
      {shortcut === "]" && <Icon shape="right" />}
    </a>
  );
}

export function Figures({ run, detail: { candidate, interval, pairs, jobs } }: Props) {
  if (candidate.score === null) return null;
  const spent = jobs.filter((job) => job.kind === "task" || job.kind === "command");
  const won = pairs.filter((pair) => winner(run, pair) === "candidate");
  return (
    <dl class="panel stats">
      <Stat label="Score" value={<span title={String(candidate.score)}>{number(candidate.score)}</span>}>
        {run.objective ?? run.score_task}
      </Stat>
      {candidate.change !== null && (
        <Stat label="Against the incumbent" value={<Change run={run} fraction={candidate.change} />}>
          {interval && `between ${change(interval[0])} and ${change(interval[1])}`}
        </Stat>
      )}
      {pairs.length > 0 && (
        <Stat label="Reruns" value={count(pairs.length, "pair")}>
          it won {won.length} of them
        </Stat>
      )}
      <Stat label="Task time" value={duration(spent.reduce((sum, job) => sum + job.secs, 0))}>
        {spent.length > 0 ? count(spent.length, "attempt") : "all from the cache"}
      </Stat>
    </dl>
  );
}

export function Turn({ turn, detail }: { turn: Job; detail: CandidateDetail }) {
  const aside = (
    <>
      {turn.state !== "pass" && <Badge status={turn.state} />}
      <span class="quiet">
        {turn.since === null ? turn.secs > 0 && duration(turn.secs) : <Elapsed since={turn.since} />}
        {detail.cost_usd !== null && `, ${money(detail.cost_usd)}`}
      </span>
    </>
  );
  return (
    <Panel title="Agent's turn" class="padded" aside={aside}>
      {detail.summary && <p class="prose">{detail.summary}</p>}
      {turn.note && turn.note !== detail.candidate.note && <Remark tone="warn" text={turn.note} />}
      {turn.id && <Log key={turn.id} id={turn.id} growing={isOpen(turn.state)} />}
    </Panel>
  );
}
