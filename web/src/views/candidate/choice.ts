// Which task or job the inspector shows.

import type { CandidateDetail, GraphTask, Job } from "../../api.gen";
import { givesScore } from "../../data/cases";
import { isOpen } from "../../parts/status";

/** A task that the cache served, or that never ran, has no job here; a build has no task. */
export interface Choice {
  task?: GraphTask;
  job?: Job;
}

/** What the address names, or else what most wants looking at. */
export function choose({ tasks, jobs }: CandidateDetail, query: URLSearchParams, scoreTask: string | null): Choice {
  const measuring = jobs.filter((job) => job.kind !== "turn");
  const ofJob = (job?: Job) => job && { job, task: tasks.find(({ task }) => job.kind === "task" && task === job.task) };
  const ofTask = (task?: GraphTask) =>
    task && { task, job: measuring.findLast(({ id }) => id !== null && id === task.cell?.id) };
  // Attempts that attached to one running job share its id.
  const named = measuring.filter(({ id }) => id !== null && id === query.get("job"));
  const failed = tasks.filter(({ cell }) => cell?.state === "fail" || cell?.state === "transport");
  return (
    ofJob(named.findLast(({ attempt }) => String(attempt) === query.get("attempt")) ?? named.at(-1)) ??
    ofTask(tasks.find(({ task }) => task === query.get("task"))) ??
    ofJob(measuring.find(({ state }) => isOpen(state))) ??
    ofTask(failed.find(({ required }) => required) ?? failed[0]) ??
    ofTask(tasks.find(({ task, cell }) => givesScore(task, scoreTask) && cell?.state === "pass")) ??
    ofJob(measuring.findLast(({ role }) => role === "own")) ??
    ofTask(tasks.at(-1)) ??
    ofJob(measuring.at(-1)) ??
    {}
  );
}
