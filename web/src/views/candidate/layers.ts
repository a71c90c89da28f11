// Lays a task graph out in layers from left to right.

export const NODE = { width: 166, height: 48 };
const GAP = { x: 36, y: 12 };
/** The height that an edge takes in a layer that it only passes through. */
const LANE = 4;

interface Slot {
  /** The task, or none for an edge that passes through. */
  task?: number;
  from: Slot[];
  x: number;
  /** Of its middle. */
  y: number;
}

export interface Layout {
  /** Each task's top left corner. */
  places: { x: number; y: number }[];
  /** SVG paths. */
  edges: string[];
  width: number;
  height: number;
}

/** One more than the deepest dependency's. A cycle, which no manifest has, still comes to an end. */
function depths(dependencies: number[][]): number[] {
  const known = new Map<number, number>();
  const depth = (task: number): number => {
    if (!known.has(task)) {
      known.set(task, 0);
      known.set(task, Math.max(-1, ...(dependencies[task] ?? []).map(depth)) + 1);
    }
    return known.get(task) ?? 0;
  };
  return dependencies.map((_, task) => depth(task));
}

export function layOut(dependencies: number[][]): Layout {
  const depth = depths(dependencies);
  const layers: Slot[][] = [];
  const add = (layer: number, from: Slot[], task?: number) => {
    const slot = { task, from, x: layer * (NODE.width + GAP.x), y: 0 };
    (layers[layer] ??= []).push(slot);
    return slot;
  };
  const slots = depth.map((layer, task) => add(layer, [], task));

  // A long edge gets a slot in each layer that it crosses, so that it never runs behind a task.
  const trails = slots.map((slot) => [slot]);
  slots.forEach((slot, task) => {
    for (const source of dependencies[task] ?? []) {
      const [trail = [], start = 0, end = 0] = [trails[source], depth[source], depth[task]];
      while (start + trail.length < end) trail.push(add(start + trail.length, trail.slice(-1)));
      slot.from.push(...trail.slice(end - start - 1, end - start));
    }
  });

  const tall = (slot: Slot) => (slot.task === undefined ? LANE : NODE.height);
  const heightOf = (layer: Slot[]) => layer.reduce((sum, slot) => sum + tall(slot) + GAP.y, -GAP.y);
  const height = Math.max(0, ...Object.values(layers).map(heightOf));
  const pull = (slot: Slot) => slot.from.reduce((sum, source) => sum + source.y / slot.from.length, 0);
  layers.forEach((layer) => {
    let top = (height - heightOf(layer)) / 2;
    for (const slot of layer.sort((a, b) => pull(a) - pull(b))) {
      slot.y = top + tall(slot) / 2;
      top += tall(slot) + GAP.y;
    }
  });

  const edge = (source: Slot, { x, y, task }: Slot) => {
    const curve = `M${x - GAP.x} ${source.y}C${x - GAP.x / 2} ${source.y} ${x - GAP.x / 2} ${y} ${x - 6} ${y}`;
    return `${curve}${task === undefined ? `H${x + NODE.width}` : "h5m-4 -3.5l4 3.5l-4 3.5"}`;
  };
  return {
    places: slots.map(({ x, y }) => ({ x, y: y - NODE.height / 2 })),
    edges: layers.flat().flatMap((slot) => slot.from.map((source) => edge(source, slot))),
    width: layers.length * (NODE.width + GAP.x) - GAP.x,
    height,
  };
}
