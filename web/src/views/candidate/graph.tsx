// A candidate's tasks, coloured by status: as a graph while that can be read, and as a mosaic beyond.

import { type Ref } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { GraphTask } from "../../api.gen";
import { go } from "../../data/route";
import { number, px } from "../../format";
import { Panel } from "../../parts/layout";
import { Badge, describe, Mark, type Status, toneOf, wordFor } from "../../parts/status";
import { Particulars } from "../run/cells";
import { layOut, NODE } from "./layers";

const MOST_IN_GRAPH = 48;
/** A graph that is wider than this takes the whole width of the page. */
const BESIDE_INSPECTOR = 780;

interface Props {
  tasks: GraphTask[];
  chosen: string | undefined;
  linkTo: (task: string) => string;
}

type Boxed = Props & { box: Ref<HTMLDivElement> };

const statusOf = (task: GraphTask): Status => task.cell?.state ?? "pending";

export function Tasks(props: Props) {
  const box = useRef<HTMLDivElement>(null);
  // Scrolls the box alone: `scrollIntoView` would move the page under someone who is reading further down.
  useLayoutEffect(() => {
    const [outer, inner] = [box.current, box.current?.querySelector('[aria-current="true"]')].map((e) =>
      e?.getBoundingClientRect(),
    );
    if (!outer || !inner) return;
    const beyond = (before: number, after: number) => Math.min(before - 12, 0) + Math.max(after + 12, 0);
    box.current?.scrollBy(
      beyond(inner.left - outer.left, inner.right - outer.right),
      beyond(inner.top - outer.top, inner.bottom - outer.bottom),
    );
  }, [props.chosen]);
  const tally = new Map<Status, number>();
  for (const task of props.tasks) tally.set(statusOf(task), (tally.get(statusOf(task)) ?? 0) + 1);
  const aside = [...tally]
    .sort()
    .map(([status, n]) => <Badge key={status} status={status} word={`${number(n)} ${wordFor(status)}`} />);
  return (
    <Panel title="Tasks" class="tasks" aside={aside}>
      {props.tasks.length > MOST_IN_GRAPH ? <Mosaic {...props} box={box} /> : <Graph {...props} box={box} />}
    </Panel>
  );
}

function Graph({ tasks, chosen, linkTo, box }: Boxed) {
  const { places, edges, width, height } = useMemo(() => layOut(tasks.map((task) => task.depends_on)), [tasks]);
  return (
    <div ref={box} class={width > BESIDE_INSPECTOR ? "graph long" : "graph"}>
      <div style={{ width: px(width), height: px(height) }}>
        <svg class="edges" width={width} height={height} aria-hidden="true">
          <path d={edges.join("")} />
        </svg>
        {tasks.map((one, index) => {
          const { task, cell, required } = one;
          const { x = 0, y = 0 } = places[index] ?? {};
          return (
            <a
              key={task}
              class={required ? "box" : "box advisory"}
              href={linkTo(task)}
              title={describe(required ? task : `${task} (advisory)`, cell)}
              aria-current={task === chosen}
              data-tone={toneOf(statusOf(one))}
              style={{ left: px(x), top: px(y), width: px(NODE.width), height: px(NODE.height) }}
            >
              <Mark status={statusOf(one)} />
              <span class="lines">
                <b class="clip">{task}</b>
                <span class="under clip">
                  {cell?.state !== "running" && (
                    <span class="result">{cell?.metric == null ? wordFor(statusOf(one)) : number(cell.metric)}</span>
                  )}
                  {cell && <Particulars cell={cell} />}
                </span>
              </span>
            </a>
          );
        })}
      </div>
    </div>
  );
}

/** One tab stop, within which the arrow keys move. */
function Mosaic({ tasks, chosen, linkTo, box }: Boxed) {
  const at = Math.max(
    tasks.findIndex(({ task }) => task === chosen),
    0,
  );
  const press = (event: KeyboardEvent & { currentTarget: HTMLElement }) => {
    const across = getComputedStyle(event.currentTarget).gridTemplateColumns.split(" ").length;
    const next = at + ({ ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key] ?? NaN);
    const target = tasks[next];
    if (!target || event.altKey) return;
    event.preventDefault();
    go(linkTo(target.task));
    (event.currentTarget.children[next] as HTMLElement).focus();
  };
  return (
    <div ref={box} class="mosaic" onKeyDown={press}>
      {tasks.map((one, index) => (
        <a
          key={one.task}
          href={linkTo(one.task)}
          tabIndex={index === at ? 0 : -1}
          title={describe(one.task, one.cell)}
          aria-current={one.task === chosen}
          data-tone={toneOf(statusOf(one))}
        >
          <Mark status={statusOf(one)} />
        </a>
      ))}
    </div>
  );
}
