// Where the grid's cells go, and which of them to ask for.

export interface Geometry {
  /** The widths of the candidate's column, of each task's, and of the note's, which may be 0. */
  lead: number;
  cell: number;
  note: number;
  head: number;
  row: number;
  width: number;
  narrow: boolean;
}

const LEAST_NOTE = 160;

export function geometryFor(room: number, columns: number, compact: boolean): Geometry {
  const narrow = room < 640;
  const lead = narrow ? 132 : compact ? 400 : 330;
  const left = room - lead;
  const beside = (left - 240) / columns;
  const cell = compact ? 28 : Math.floor(Math.min(Math.max(beside >= 128 ? beside : left / columns, 124), 168));
  const spare = left - cell * columns;
  const note = spare >= LEAST_NOTE || columns === 0 ? spare : 0;

  const width = Math.max(lead + cell * columns + note, room);
  return { lead, cell, note, width, narrow, head: compact ? 112 : 36, row: compact && !narrow ? 32 : 46 };
}

/** The stretch that covers what is in view, in whole blocks, so that a small scroll asks for nothing new. */
export function stretch(offset: number, room: number, size: number): { first: number; count: number } {
  const block = 4;
  const first = Math.max(Math.floor(offset / size / block - 0.5), 0) * block;
  return { first, count: Math.ceil(room / size) + 2 * block };
}

/** The scroll offset nearest to `offset` that shows item `index`. */
export function reveal(offset: number, room: number, size: number, index: number): number {
  return index < 0 ? offset : Math.max(Math.min(offset, index * size), (index + 1) * size - room);
}
