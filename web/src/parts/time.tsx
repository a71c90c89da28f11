// Text that follows the clock.

import { useEffect, useState } from "preact/hooks";
import { now } from "../data/connection";
import { ago, date, duration } from "../format";

/** The server's time, read again every `period` milliseconds, or never if that is null. */
export function useNow(period: number | null): number {
  const [, setTicks] = useState(0);
  useEffect(() => {
    if (period === null) return;
    const timer = setInterval(() => setTicks((ticks) => ticks + 1), period);
    return () => clearInterval(timer);
  }, [period]);
  return now();
}

export function Elapsed({ since }: { since: number }) {
  return <>{duration(Math.floor((useNow(1000) - since) / 1000))}</>;
}

export function Ago({ time }: { time: number }) {
  return <time title={date(time)}>{ago((useNow(20_000) - time) / 1000)}</time>;
}
