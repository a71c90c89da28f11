// A value for each candidate, oldest on the left. Each series is one path, so ten thousand points cost a few elements.

import { useMemo, useState } from "preact/hooks";
import { go, to } from "../data/route";
import { candidateName, number, px } from "../format";
import { useSize } from "./layout";
import { roundInterval, type Scale, scaleFor } from "./scale";
import type { Tone } from "./status";

export interface Series {
  label: string;
  tone: Tone;
  shape: keyof typeof SHAPES;
}

export interface Point {
  candidate: string;
  series: Series;
  /** Without one, the point goes on a rail under the chart. */
  value: number | null;
  /** The line's value from here on, and how far the band reaches on each side of it. */
  line?: number | null;
  band?: number | null;
}

interface Props {
  run: string;
  label: string;
  points: Point[];
  /** In the order of painting. */
  series: Series[];
  format?: (value: number) => string;
  lineLabel?: string;
  bandLabel?: string;
  threshold?: number | null;
  /** The task to open when a point is chosen. */
  task?: string;
}

const SHAPES = {
  disc: (r: number) => `m${-r} 0a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`,
  ring: (r: number): string => SHAPES.disc(r * 0.75),
  square: (r: number) => `m${-r} ${-r}h${2 * r}v${2 * r}h${-2 * r}z`,
  cross: (r: number) => `m${-r * 0.7} ${-r * 0.7}l${r * 1.4} ${r * 1.4}m0 ${-r * 1.4}l${-r * 1.4} ${r * 1.4}`,
  triangle: (r: number) => `m0 ${-r}l${r} ${r * 1.8}h${-2 * r}z`,
  diamond: (r: number) => `m0 ${-r * 1.3}l${r * 1.3} ${r * 1.3}l${-r * 1.3} ${r * 1.3}l${-r * 1.3} ${-r * 1.3}z`,
};
const [LEFT, RIGHT, TOP, AXIS, RAIL] = [64, 20, 8, 26, 22];

interface Frame {
  x: (index: number) => number;
  y: (value: number | null) => number;
  scale: Scale;
  rail: boolean;
  width: number;
  height: number;
}

function frameFor(points: Point[], threshold: number | null | undefined, width: number, height: number): Frame {
  const values = points.flatMap((point) => point.value ?? []);
  const rail = values.length < points.length;
  const scale = scaleFor(threshold == null ? values : [...values, threshold]);
  const bottom = height - AXIS - (rail ? RAIL : 0);
  const x = (index: number) => LEFT + ((index + 0.5) / Math.max(points.length, 8)) * (width - LEFT - RIGHT);
  const y = (value: number | null) =>
    value === null ? bottom + RAIL / 2 : bottom - scale.place(value) * (bottom - TOP);
  return { x: (index) => Math.round(x(index)), y: (value) => Math.round(y(value)), scale, rail, width, height };
}

/** The line as a staircase, and its band as a row of rectangles. */
function stairs(points: Point[], { x, y }: Frame): { line: string; band: string } {
  let [line, band, start] = ["", "", 0];
  points.forEach((point, index) => {
    const next = points[index + 1];
    const level = next?.line === point.line && (next?.band === point.band || x(index + 1) === x(start));
    if (next && level) return;
    if (point.line != null) {
      const [from, until] = [x(start), x(next ? index + 1 : index + 0.5)];
      line += `${line ? "L" : "M"}${from} ${y(point.line)}H${until}`;
      if (point.band) band += `M${from} ${y(point.line + point.band)}H${until}V${y(point.line - point.band)}H${from}z`;
    }
    start = index + 1;
  });
  return { line, band };
}

function drawing({ run, points, series, threshold, format = number }: Omit<Props, "label">, frame: Frame) {
  const { x, y, scale, width, height } = frame;

  const labels = points.map((point) => candidateName(run, point.candidate));
  const room = (labels.at(-1)?.length ?? 1) * 7 + 44;
  const every = Math.max(roundInterval(Math.max(points.length, 8), (width - LEFT) / room), 1);
  const { line, band } = stairs(points, frame);
  const marks = (one: Series) => {
    const spots = points.flatMap((point, index) => (point.series === one ? `M${x(index)} ${y(point.value)}` : []));
    // The more points a series has, the fainter it is, so that the rare ones stand out.
    const [radius, opacity] = spots.length > 600 ? [1.5, 0.4] : spots.length > 100 ? [2.8, 0.75] : [4, 1];
    // At that size a square looks like a circle, and is far quicker to paint.
    const shape = radius < 2 && one.shape !== "cross" ? "square" : one.shape;
    const outline = SHAPES[shape](radius);
    const d = [...new Set(spots)].map((spot) => spot + outline).join("");
    return <path key={one.label} class={`marks ${shape}`} data-tone={one.tone} opacity={opacity} d={d} />;
  };
  return (
    <g>
      {scale.ticks.map((tick) => (
        <g key={tick}>
          <path class="rule" d={`M${LEFT} ${y(tick) + 0.5}H${width - RIGHT}`} />
          <text x={LEFT - 8} y={y(tick) + 4} text-anchor="end">
            {format(tick)}
          </text>
        </g>
      ))}
      {frame.rail && (
        <g>
          <rect class="rail" x={LEFT} y={y(null) - 8} width={width - LEFT - RIGHT} height={16} rx={4} />
          <text x={LEFT - 8} y={y(null) + 4} text-anchor="end">
            none
          </text>
        </g>
      )}
      {labels.flatMap((label, index) =>
        index % every
          ? []
          : [
              <text key={index} x={x(index)} y={height - 8} text-anchor="middle">
                {label}
              </text>,
            ],
      )}
      <path class="band" d={band} />
      <path class="line" d={line} />
      {threshold != null && <path class="threshold" d={`M${LEFT} ${y(threshold)}H${width - RIGHT}`} />}
      {series.map(marks)}
    </g>
  );
}

export function Plot(props: Props) {
  const { run, points, series, threshold, format = number, task } = props;
  const { ref, width, height } = useSize();
  const [chosen, setChosen] = useState<number | null>(null);
  const frame = useMemo(() => frameFor(points, threshold, width, height), [points, threshold, width, height]);
  const picture = useMemo(
    () => frame.width > LEFT + RIGHT && drawing({ run, points, series, threshold, format }, frame),
    [run, points, series, threshold, format, frame],
  );
  const point = chosen === null ? undefined : points[chosen];
  const open = () => point && go(to.candidate(run, point.candidate, { task }));

  const hover = (event: MouseEvent) => {
    const distance = (p: Point, i: number) =>
      Math.hypot(frame.x(i) - event.offsetX, (frame.y(p.value) - event.offsetY) / 2);
    const distances = points.map(distance);
    setChosen(distances.indexOf(distances.reduce((a, b) => Math.min(a, b), Infinity)));
  };
  const press = (event: KeyboardEvent) => {
    const at = chosen ?? points.length;
    const target = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: points.length }[event.key];
    if (event.key === "Enter") open();
    if (target === undefined) return;
    event.preventDefault();
    setChosen(Math.min(Math.max(target, 0), points.length - 1));
  };

  return (
    <figure class="plot">
      <div
        ref={ref}
        class="canvas"
        tabIndex={0}
        role="group"
        aria-label={`${props.label}. The arrow keys choose a candidate, and Enter opens it.`}
        onMouseMove={hover}
        onMouseLeave={() => setChosen(null)}
        onBlur={() => setChosen(null)}
        onClick={open}
        onKeyDown={press}
      >
        <svg width={width} height={height} aria-hidden="true">
          {picture}
          {point && <circle class="halo" cx={frame.x(chosen ?? 0)} cy={frame.y(point.value)} r={8} />}
        </svg>
        {point && (
          <div
            class="tip"
            role="status"
            style={{
              left: px(Math.min(Math.max(frame.x(chosen ?? 0), 110), width - 110)),
              top: px(frame.y(point.value)),
            }}
          >
            <b>{candidateName(run, point.candidate)}</b> {point.series.label}
            {point.value !== null && <b> {format(point.value)}</b>}
          </div>
        )}
      </div>
      <Legend {...props} logarithmic={frame.scale.logarithmic} />
    </figure>
  );
}

function Legend({ points, series, lineLabel, bandLabel, threshold, logarithmic }: Props & { logarithmic: boolean }) {
  const entry = (label: string | undefined, look: string, d: string, tone?: Tone) => (
    <span key={label}>
      <svg viewBox="0 0 16 16" aria-hidden="true">
        <path class={look} data-tone={tone} d={d} />
      </svg>
      {label}
    </span>
  );
  return (
    <figcaption>
      {series
        .filter((one) => points.some((point) => point.series === one))
        .reverse()
        .map((one) => entry(one.label, `marks ${one.shape}`, `M8 8${SHAPES[one.shape](4)}`, one.tone))}
      {points.some((point) => point.line != null) && entry(lineLabel, "line", "M0 8h16")}
      {points.some((point) => point.band) && entry(bandLabel, "band", "M0 3h16v10H0z")}
      {threshold != null && entry(`threshold ${number(threshold)}`, "threshold", "M0 8h16")}
      {logarithmic && <span>log scale</span>}
    </figcaption>
  );
}
