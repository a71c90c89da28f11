// What a run is doing at this moment, wherever the grid is scrolled to.

import type { Job, Run } from "../../api.gen";
import { to } from "../../data/route";
import { candidateName } from "../../format";
import { jobName, Mark, toneOf, wordFor } from "../../parts/status";
import { Elapsed } from "../../parts/time";

const SHOWN = 12;
const ROLES = { own: "", base: " on the base", rerun: " rerun" };

export function Now({ run, active }: { run: Run; active: Job[] }) {
  return (
    <section class="now" aria-label="Now">
      <h2>Now</h2>
      {active.slice(0, SHOWN).map((job) => (
        <a
          key={`${job.id ?? job.task} ${job.attempt}`}
          class="pill"
          data-tone={toneOf(job.state)}
          href={to.candidate(run.name, job.candidate, { job: job.id })}
        >
          <Mark status={job.state} />
          <b>
            {candidateName(run.name, job.candidate)} {jobName(job)}
            {ROLES[job.role]}
          </b>
          <span>
            {wordFor(job.state)}
            {job.attempt > 1 && `, attempt ${job.attempt}`}
            {job.note && `: ${job.note}`}
          </span>
          {job.since !== null && (
            <span class="quiet">
              <Elapsed since={job.since} />
            </span>
          )}
        </a>
      ))}
      {active.length > SHOWN && <span class="quiet">and {active.length - SHOWN} more</span>}
      {active.length === 0 && <span class="quiet">Between jobs</span>}
    </section>
  );
}
