// One task or job up close: its attempts, its `$OUT`, its log, and how to run it again.

import type { CandidateDetail, Cell, GraphTask, Job, Output, Run } from "../../api.gen";
import { useApi } from "../../data/feed";
import { path, to } from "../../data/route";
import { bytes, duration, indentJson, shellWord, shortDigest } from "../../format";
import { Copy, Download, Panel, Remark } from "../../parts/layout";
import { Badge, isOpen, jobName, Mark, toneOf, wordFor } from "../../parts/status";
import { Elapsed } from "../../parts/time";
import type { Choice } from "./choice";
import { Log } from "./log";
import { purpose } from "./timeline";

function regrade(stateDir: string, digest: string, task?: string): string {
  const option = (name: string, value: string) => ` --${name}${value.startsWith("-") ? "=" : " "}${shellWord(value)}`;
  const state = stateDir.endsWith("/.crucible") ? "" : option("state-dir", stateDir);
  return `crucible regrade --digest ${shortDigest(digest)}${task === undefined ? "" : option("task", task)}${state}`;
}

interface Props extends Choice {
  run: Run;
  detail: CandidateDetail;
  stateDir: string;
  linkTo: (job: Job) => string;
}

export function Inspector({ run, detail, task, job, stateDir, linkTo }: Props) {
  const own = detail.candidate.digest;
  // The cell is the later word on its attempt: a verdict may grade it again, and knows whether it is flaky.
  const cell =
    task?.cell && (!job || (task.cell.id === job.id && task.cell.attempt === job.attempt)) ? task.cell : null;
  const result = cell ?? job ?? null;
  const name = task?.task ?? (job ? jobName(job) : "");
  const siblings = detail.jobs.filter((other) =>
    job
      ? other.kind === job.kind && other.task === job.task && other.role === job.role && other.digest === job.digest
      : false,
  );
  const digest = job?.digest ?? own;
  const aside = (
    <>
      <Badge status={result?.state ?? "pending"} />
      {cell?.cached && <span class="tag">cached</span>}
      {cell?.flaky && (
        <span class="tag" data-tone="warn" title="It has both passed and failed on this digest">
          flaky
        </span>
      )}
      {task && !task.required && <span class="tag">advisory</span>}
      {job && job.role !== "own" && <span class="tag">{purpose(job, own)}</span>}
      <span class="spacer" />
      {task && <a href={to.task(run.name, task.task)}>Across candidates</a>}
    </>
  );
  return (
    <Panel title={name} class="inspector padded" aside={aside}>
      {siblings.length > 1 && (
        <nav class="choice" aria-label="Attempts">
          {siblings.map((other, index) => (
            <a
              key={index}
              href={linkTo(other)}
              aria-current={other === job}
              data-tone={toneOf(other.state)}
              title={wordFor(other.state)}
            >
              <Mark status={other.state} /> {other.role === "rerun" ? index + 1 : `attempt ${other.attempt}`}
            </a>
          ))}
        </nav>
      )}
      {result?.note && <Remark tone={toneOf(result.state)} text={result.note} />}
      {result?.state === "lost" && <Remark tone="warn" text="Its engine ended before a result was recorded." />}
      <Facts result={result} task={task} tasks={detail.tasks} />
      {result?.id && digest && job?.kind !== "build" && !isOpen(result.state) && result.state !== "lost" && (
        <Out digest={digest} id={result.id} attempt={result.attempt} name={name} />
      )}
      {result?.id && <Log key={result.id} id={result.id} growing={isOpen(result.state)} />}
      {digest && (
        <div class="part">
          <h3>Measure it again</h3>
          <Copy text={regrade(stateDir, digest, task?.task)} what="the regrade command" />
        </div>
      )}
    </Panel>
  );
}

function Facts({ result, task, tasks }: { result: Job | Cell | null; task?: GraphTask; tasks: GraphTask[] }) {
  const needs = task?.depends_on.map((index) => tasks[index]?.task) ?? [];
  const facts = {
    Metric: result?.metric == null ? null : String(Number(result.metric.toPrecision(7))),
    Time:
      result && (result.since === null ? result.secs > 0 && duration(result.secs) : <Elapsed since={result.since} />),
    Attempt: result?.attempt ? String(result.attempt) : null,
    Job: task?.job,
    After: needs.slice(0, 6).join(", ") + (needs.length > 6 ? ` and ${needs.length - 6} more` : ""),
  };
  return (
    <dl class="facts">
      {Object.entries(facts).map(
        ([label, value]) =>
          value && (
            <div key={label}>
              <dt>{label}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

function Out({ digest, id, attempt, name }: { digest: string; id: string; attempt: number; name: string }) {
  const output = useApi<Output>(path(["digests", digest, "attempts", id]), { when: String(attempt) }).data;
  if (!output?.end) return null;
  const { text, absent, artifact, end, trace_id, span_id } = output;
  return (
    <div class="part">
      <h3>
        Output <span class="quiet">the command {end}</span>
      </h3>
      {text !== null && (
        <pre tabIndex={0} aria-label="Output">
          {indentJson(text)}
        </pre>
      )}
      {absent && <p class="quiet">$OUT {absent}.</p>}
      {artifact?.bytes === null && <p class="quiet">The file that held $OUT is gone.</p>}
      {artifact && artifact.bytes !== null && (
        <Download
          path={path(["attempts", id, "artifact"])}
          name={`${name}-${shortDigest(digest)}.${artifact.extension}`}
        >
          Download .{artifact.extension} ({bytes(artifact.bytes)})
        </Download>
      )}
      {trace_id && (
        <p class="quiet">
          OpenTelemetry trace <code>{trace_id}</code>, span <code>{span_id}</code>
        </p>
      )}
    </div>
  );
}
