// Each case of a task is a task of its own, named like `speed[small]`.

export const caseTask = (task: string, name: string) => `${task}[${name}]`;

/** Whether `task` is the score task or one of its cases. */
export function givesScore(task: string, scoreTask: string | null): boolean {
  return scoreTask !== null && (task === scoreTask || (task.startsWith(`${scoreTask}[`) && task.endsWith("]")));
}
