// One candidate.

import type { CandidateDetail, Job, Run } from "../../api.gen";
import { useApi } from "../../data/feed";
import { address, to } from "../../data/route";
import { useStore } from "../../data/store";
import { candidateName, indentJson, runName } from "../../format";
import { Absent, Panel, useTitle } from "../../parts/layout";
import { choose } from "./choice";
import { Comparison } from "./comparison";
import { Changes } from "./diff";
import { Tasks } from "./graph";
import { Inspector } from "./inspector";
import { Figures, Heading, Turn } from "./summary";
import { Timeline } from "./timeline";

export function CandidateView({ run, name, stateDir }: { run: Run; name: string; stateDir: string }) {
  const answer = useApi<CandidateDetail>(to.candidate(run.name, name));
  const query = useStore(address).searchParams;
  useTitle(`${candidateName(run.name, name)} · ${runName(run.name)}`);
  const detail = answer.data;
  if (!detail) return <Absent answer={answer} />;

  const { digest } = detail.candidate;
  const { task, job } = choose(detail, query, run.score_task);
  const turn = detail.jobs.findLast(({ kind }) => kind === "turn");
  const jobs = detail.jobs.filter(({ kind }) => kind !== "turn");
  const toJob = ({ id, attempt, task }: Job) => to.candidate(run.name, name, id ? { job: id, attempt } : { task });
  const toTask = (task: string) => to.candidate(run.name, name, { task });
  return (
    <>
      <Heading run={run} detail={detail} />
      <Figures run={run} detail={detail} />
      <div class="bench">
        {detail.tasks.length > 0 && <Tasks tasks={detail.tasks} chosen={task?.task} linkTo={toTask} />}
        {(task ?? job) && (
          <Inspector run={run} detail={detail} task={task} job={job} stateDir={stateDir} linkTo={toJob} />
        )}

        <div class="stack">
          <Comparison key={name} run={run} detail={detail} linkTo={toTask} />
          {jobs.length > 0 && <Timeline jobs={jobs} digest={digest} chosen={job} linkTo={toJob} />}
          {detail.detail && (
            <Panel title="The judge's detail" class="padded">
              <pre tabIndex={0}>{indentJson(detail.detail)}</pre>
            </Panel>
          )}
          {digest && detail.parent && detail.parent !== digest && (
            <Changes key={digest} digest={digest} parent={detail.parent} />
          )}
          {turn && <Turn turn={turn} detail={detail} />}{" "}
        </div>
      </div>
    </>
  );
}
