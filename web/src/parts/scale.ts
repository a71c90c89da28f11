// A chart's vertical axis.

export interface Scale {
  /** From 0 at the bottom to 1 at the top. */
  place: (value: number) => number;
  ticks: number[];
  logarithmic: boolean;
}

/** A round interval that cuts `span` into about `parts`. */
export function roundInterval(span: number, parts: number): number {
  const rough = span / parts;
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * ([1, 2, 5].find((factor) => factor * power >= rough * 0.75) ?? 10);
}

/** Logarithmic once the values span so much that the best of them would be squeezed into a line. */
export function scaleFor(values: number[]): Scale {
  const least = values.reduce((a, b) => Math.min(a, b), values[0] ?? 0);
  const most = values.reduce((a, b) => Math.max(a, b), values[0] ?? 1);
  const logarithmic = least > 0 && most / least > 12;
  const warp = logarithmic ? Math.log10 : (value: number) => value;
  const margin = (warp(most) - warp(least)) * 0.08 || Math.abs(most) * 0.1 || 1;
  const [low, high] = [warp(least) - margin, warp(most) + margin];
  const place = (value: number) => Math.min(Math.max((warp(value) - low) / (high - low) || 0, 0), 1);

  const interval = Math.max(roundInterval(high - low, 5), logarithmic ? 1 : 0);
  const first = Math.floor(low / interval);
  const round = Array.from({ length: 12 }, (_, i) => (first + i) * interval);
  const factors = high - low < 2 ? [1, 2, 5] : high - low < 3.5 ? [1, 3] : [1];
  const ticks = logarithmic ? round.flatMap((power) => factors.map((factor) => factor * 10 ** power)) : round;
  return { place, logarithmic, ticks: ticks.filter((tick) => warp(tick) >= low && warp(tick) <= high) };
}
