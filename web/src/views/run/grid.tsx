// Candidates by tasks. Only the window in view is asked for and drawn, so its size does not matter.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Grid, Run } from "../../api.gen";
import { useApi } from "../../data/feed";
import { path } from "../../data/route";
import { px } from "../../format";
import { Absent, useSize } from "../../parts/layout";

import { geometryFor, reveal, stretch } from "./geometry";
import { cellId, Head, type Place, Row } from "./rows";

interface Props {
  run: Run;
  standing: string | null;
  find: string;
  compact: boolean;
}

export function TaskGrid({ run, standing, find, compact }: Props) {
  const { ref, width, height } = useSize();
  const [first, setFirst] = useState<Place>([0, 0]);
  const [cursor, setCursor] = useState<Place>([0, -1]);
  // What to ask for is worked out from the window, since the box's own size depends on the answer.
  const most = geometryFor(innerWidth, run.tasks, compact);
  const [rows, columns] = [
    stretch(0, innerHeight - most.head, most.row),
    stretch(0, innerWidth - most.lead, most.cell),
  ];
  const query = { standing, find, row: first[0], column: first[1], rows: rows.count, columns: columns.count };
  const answer = useApi<Grid>(path(["runs", run.name, "grid"], query), { keep: true });
  const grid = answer.data;
  const [totalRows, totalColumns] = [grid?.total_rows ?? 0, grid?.total_columns ?? 0];
  const size = geometryFor(width, totalColumns, compact);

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

  const shared = ({ column, columns }: Grid, row: number) => ({
    run,
    size,
    compact,
    column,
    columns,
    row,
    cursor: row === cursor[0] ? cursor[1] : null,
  });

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
          <Head {...shared(grid, -1)} />
          {grid.rows.map((content, index) => (
            <Row key={content.candidate.name} {...shared(grid, grid.row + index)} content={content} />
          ))}
        </div>
      )}
    </div>
  );
}
