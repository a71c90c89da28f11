// Candidates by tasks. Only the window in view is asked for and drawn, so its size does not matter.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Grid, GridRow, Run } from "../../api.gen";
import { useApi } from "../../data/feed";
import { path, to } from "../../data/route";
import { px } from "../../format";
import { Absent, useSize } from "../../parts/layout";
import { describe, toneOf } from "../../parts/status";
import { CandidateCell, TaskCell } from "./cells";
import { geometryFor, reveal, stretch } from "./geometry";

interface Props {
  run: Run;
  standing: string | null;
  find: string;
  compact: boolean;
  onColumns: (count: number) => void;
}

/** Row −1 is the header, and column −1 the candidate. */
type Place = [row: number, column: number];

export function TaskGrid({ run, standing, find, compact, onColumns }: Props) {
  const { ref, width, height } = useSize();
  const [first, setFirst] = useState<Place>([0, 0]);
  const [cursor, setCursor] = useState<Place>([0, -1]);
  const [rows, columns] = [stretch(0, innerHeight, compact ? 32 : 46), stretch(0, innerWidth, compact ? 28 : 124)];
  const query = { standing, find, row: first[0], column: first[1], rows: rows.count, columns: columns.count };
  const answer = useApi<Grid>(path(["runs", run.name, "grid"], query), { keep: true });
  const grid = answer.data;
  const [totalRows, totalColumns] = [grid?.total_rows ?? 0, grid?.total_columns ?? 0];
  const size = geometryFor(width, totalColumns, compact);

  useLayoutEffect(() => onColumns(totalColumns), [onColumns, totalColumns]);

  // New candidates come in at the top; someone who has scrolled down keeps the rows that they were reading.
  const rowsBefore = useRef(0);
  useLayoutEffect(() => {
    const box = ref.current;
    if (box && box.scrollTop > 0 && totalRows > rowsBefore.current)
      box.scrollTop += (totalRows - rowsBefore.current) * size.row;
    rowsBefore.current = totalRows;
  }, [ref, totalRows, size.row]);

  const scrolled = () => {
    const { scrollTop = 0, scrollLeft = 0 } = ref.current ?? {};
    const [row, column] = [stretch(scrollTop, 0, size.row).first, stretch(scrollLeft, 0, size.cell).first];
    if (row !== first[0] || column !== first[1]) setFirst([row, column]);
  };

  // The same offset means other cells once their size changes.
  useLayoutEffect(scrolled);

  const press = (event: KeyboardEvent) => {
    const [row, column] = cursor;
    const page = Math.floor((height - size.head) / size.row);
    const moves: Partial<Record<string, Place>> = {
      ArrowUp: [row - 1, column],
      ArrowDown: [row + 1, column],
      ArrowLeft: [row, column - 1],
      ArrowRight: [row, column + 1],
      PageUp: [Math.max(row - page, 0), column],
      PageDown: [row + page, column],
      Home: [event.ctrlKey ? 0 : row, -1],
      End: event.ctrlKey ? [totalRows, column] : [row, totalColumns],
    };
    if (event.key === "Enter") document.getElementById(cellId(cursor))?.click();
    const [move, box] = [moves[event.key], ref.current];
    if (!move || !box || event.altKey || event.metaKey) return;
    event.preventDefault();
    const within = (index: number, total: number) => Math.max(Math.min(index, total - 1), -1);
    const next: Place = [within(move[0], totalRows), within(move[1], totalColumns)];
    setCursor(next);
    box.scrollTo(
      reveal(box.scrollLeft, width - size.lead, size.cell, next[1]),
      reveal(box.scrollTop, height - size.head, size.row, next[0]),
    );
  };

  /** What every cell has: its place for the eye, the keyboard and a screen reader. */
  const at = (row: number, column: number, look: string) => ({
    id: cellId([row, column]),
    class: row === cursor[0] && column === cursor[1] ? `${look} cursor` : look,
    tabIndex: -1,
    "aria-colindex": column + 2,
    style: column < 0 ? { width: px(size.lead) } : { left: px(size.lead + column * size.cell), width: px(size.cell) },
  });
  const noteStyle = { left: px(size.width - size.note), width: px(size.note) };

  const drawRow = ({ column, columns }: Grid, { candidate, cells }: GridRow, row: number) => (
    <div
      key={candidate.name}
      class="row"
      role="row"
      aria-rowindex={row + 2}
      data-standing={candidate.standing}
      style={{ top: px(size.head + row * size.row), height: px(size.row) }}
    >
      <a
        {...at(row, -1, "lead")}
        {...asRole("rowheader")}
        href={to.candidate(run.name, candidate.name)}
        title={candidate.note}
      >
        <CandidateCell run={run} candidate={candidate} why={size.note === 0 && !size.narrow} />
      </a>
      {columns.map(({ task }, index) => {
        const cell = cells[index] ?? null;
        return (
          <a
            key={task}
            {...at(row, column + index, "cell")}
            {...asRole("gridcell")}
            href={to.candidate(run.name, candidate.name, { task })}
            title={describe(task, cell)}
            aria-label={describe(task, cell)}
            data-tone={toneOf(cell?.state ?? "pending")}
            data-cached={cell?.cached || undefined}
          >
            <TaskCell cell={cell} compact={compact} />
          </a>
        );
      })}
      {size.note > 0 && (
        <span class="note" role="gridcell" style={noteStyle} title={candidate.note}>
          <span>{candidate.note}</span>
        </span>
      )}
    </div>
  );

  return (
    <div
      ref={ref}
      class={`grid ${compact ? "compact" : ""} ${size.narrow ? "narrow" : ""}`}
      role="grid"
      tabIndex={0}
      aria-label="Candidates by tasks"
      aria-rowcount={totalRows + 1}
      aria-colcount={totalColumns + 1}
      aria-activedescendant={cellId(cursor)}
      onScroll={scrolled}
      onKeyDown={press}
    >
      {!grid ? (
        <Absent answer={answer} />
      ) : totalRows === 0 ? (
        <p class="quiet pad">No candidates yet.</p>
      ) : (
        <div class="sheet" style={{ width: px(size.width), height: px(size.head + totalRows * size.row) }}>
          <div class="row head" role="row" aria-rowindex={1} style={{ height: px(size.head) }}>
            <span {...at(-1, -1, "lead")} role="columnheader">
              Candidate <span class="score">Score</span>
            </span>
            {grid.columns.map(({ task, required }, index) => (
              <a
                key={task}
                {...at(-1, grid.column + index, required ? "cell" : "cell advisory")}
                {...asRole("columnheader")}
                href={to.task(run.name, task)}
                title={required ? task : `${task} (advisory)`}
              >
                <span class="clip">{task}</span>
              </a>
            ))}
            {size.note > 0 && (
              <span class="note" role="columnheader" style={noteStyle}>
                Note
              </span>
            )}
          </div>
          {grid.rows.map((row, index) => drawRow(grid, row, grid.row + index))}
        </div>
      )}
    </div>
  );
}

const cellId = ([row, column]: Place) => `cell-${row + 1}-${column + 1}`;

/** Cells are links so that they open in new tabs, a use that Preact's types for `role` do not foresee. */
const asRole = (role: "rowheader" | "columnheader" | "gridcell"): object => ({ role });
