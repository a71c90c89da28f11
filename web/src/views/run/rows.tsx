// The grid's rows.

import { useMemo } from "preact/hooks";
import type { Column, GridRow, Run } from "../../api.gen";
import { to } from "../../data/route";
import { px } from "../../format";
import { describe, toneOf } from "../../parts/status";
import { CandidateCell, TaskCell } from "./cells";
import type { Geometry } from "./geometry";

/** Row −1 is the header, and column −1 the candidate. */
export type Place = [row: number, column: number];

export const cellId = ([row, column]: Place) => `cell-${row + 1}-${column + 1}`;

interface Props {
  run: Run;
  size: Geometry;
  compact: boolean;
  row: number;
  /** The index of the first of `columns`. */
  column: number;
  columns: Column[];
  /** The keyboard's column, if it is in this row. */
  cursor: number | null;
}

/** What every cell has: its place for the eye, the keyboard and a screen reader. */
function placed({ size, row, cursor }: Props, column: number, look: string): object {
  return {
    id: cellId([row, column]),
    class: column === cursor ? `${look} cursor` : look,
    role: row < 0 ? "columnheader" : column < 0 ? "rowheader" : "gridcell",
    tabIndex: -1,
    "aria-colindex": column + 2,
    style: column < 0 ? { width: px(size.lead) } : { left: px(size.lead + column * size.cell), width: px(size.cell) },
  };
}

const noteStyle = (size: Geometry) => ({ left: px(size.width - size.note), width: px(size.note) });

export function Head(props: Props) {
  const { run, size, column, columns } = props;
  return (
    <div class="row head" role="row" aria-rowindex={1} style={{ height: px(size.head) }}>
      <span {...placed(props, -1, "lead")}>
        Candidate <span class="score">Score</span>
      </span>
      {columns.map(({ task, required }, index) => (
        <a
          key={task}
          {...placed(props, column + index, required ? "cell" : "cell advisory")}
          href={to.task(run.name, task)}
          title={required ? task : `${task} (advisory)`}
        >
          <span class="clip">{task}</span>
        </a>
      ))}
      {size.note > 0 && (
        <span class="note" role="columnheader" style={noteStyle(size)}>
          Note
        </span>
      )}
    </div>
  );
}

export function Row(props: Props & { content: GridRow }) {
  // An event changes one row, but each answer brings new objects for all: comparing text is far cheaper than drawing.
  const same = JSON.stringify({ ...props, run: [props.run.name, props.run.direction] });
  // eslint-disable-next-line react-hooks/exhaustive-deps -- `same` stands for `props`
  return useMemo(() => draw(props, props.content), [same]);
}

function draw(props: Props, { candidate, cells }: GridRow) {
  const { run, size, compact, row, column, columns } = props;
  return (
    <div
      class="row"
      role="row"
      aria-rowindex={row + 2}
      data-standing={candidate.standing}
      style={{ top: px(size.head + row * size.row), height: px(size.row) }}
    >
      <a {...placed(props, -1, "lead")} href={to.candidate(run.name, candidate.name)} title={candidate.note}>
        <CandidateCell run={run} candidate={candidate} why={size.note === 0 && !size.narrow} />
      </a>
      {columns.map(({ task }, index) => {
        const cell = cells[index] ?? null;
        const label = describe(task, cell);
        return (
          <a
            key={task}
            {...placed(props, column + index, "cell")}
            href={to.candidate(run.name, candidate.name, { task })}
            title={label}
            aria-label={label}
            data-tone={toneOf(cell?.state ?? "pending")}
            data-cached={cell?.cached || undefined}
          >
            <TaskCell cell={cell} compact={compact} />
          </a>
        );
      })}
      {size.note > 0 && (
        <span class="note" role="gridcell" style={noteStyle(size)} title={candidate.note}>
          <span>{candidate.note}</span>
        </span>
      )}
    </div>
  );
}
