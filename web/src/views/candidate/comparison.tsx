// A candidate against the incumbent: case by case, and pair by pair.

import { useState } from "preact/hooks";
import type { CandidateDetail, Case, Run } from "../../api.gen";
import { caseTask } from "../../data/cases";
import { change, count, NONE, number } from "../../format";
import { Panel } from "../../parts/layout";
import type { Tone } from "../../parts/status";
import { Change, gainOf } from "../run/summary";

/** With more cases than this, they can be searched and sorted. */
const MANY_CASES = 8;
const FIRST_CASES = 100;
const ORDERS = { "as declared": 0, "worst first": 1, "best first": -1 };
type Order = keyof typeof ORDERS;
type Pair = [incumbent: number, own: number];

interface Props {
  run: Run;
  detail: CandidateDetail;
  linkTo: (task: string) => string;
}

export function winner(run: Run, [incumbent, own]: Pair): "candidate" | "incumbent" | "tie" {
  if (own === incumbent) return "tie";
  return gainOf(run, own - incumbent) > 0 ? "candidate" : "incumbent";
}

export function Comparison({ run, detail, linkTo }: Props) {
  const { cases, pairs } = detail;
  if (cases.length === 0 && pairs.length === 0) return null;
  const aside = run.direction && <span class="quiet">{run.direction} is better</span>;
  return (
    <Panel title="Comparison" class="padded comparison" aside={aside}>
      {cases.length > 0 && <Cases run={run} detail={detail} linkTo={linkTo} />}
      {pairs.length > 0 && <Pairs run={run} pairs={pairs} />}
    </Panel>
  );
}

/** A change whose interval includes zero has no colour. */
function toneOfCase(run: Run, { change, interval }: Case): Tone {
  const gains = (interval ?? [change ?? 0]).map((end) => gainOf(run, end));
  return gains.every((gain) => gain > 0) ? "good" : gains.every((gain) => gain < 0) ? "bad" : "idle";
}

function Cases({ run, detail: { cases, tasks }, linkTo }: Props) {
  const [find, setFind] = useState("");
  const [order, setOrder] = useState<Order>("as declared");
  const [all, setAll] = useState(false);
  const rank = ({ change }: Case) => ORDERS[order] * gainOf(run, change ?? 0);
  const found = cases
    .filter((one) => one.case.toLowerCase().includes(find.toLowerCase()))
    .sort((a, b) => rank(a) - rank(b));
  const shown = all ? found : found.slice(0, FIRST_CASES);
  const reach = Math.max(...shown.flatMap(({ change, interval }) => [change ?? 0, ...(interval ?? [])]).map(Math.abs));
  const names = new Set(tasks.map(({ task }) => task));
  const tally = (tone: Tone) => number(cases.filter((one) => toneOfCase(run, one) === tone).length);
  return (
    <div class="part">
      <h3>
        {count(cases.length, "case")}
        <span class="quiet">
          {tally("good")} better, {tally("bad")} worse
        </span>
      </h3>
      {cases.length > MANY_CASES && (
        <div class="controls">
          <input
            type="search"
            placeholder="Find a case"
            aria-label="Find a case"
            value={find}
            onInput={(event) => setFind(event.currentTarget.value)}
          />
          {(Object.keys(ORDERS) as Order[]).map((choice) => (
            <button key={choice} aria-pressed={choice === order} onClick={() => setOrder(choice)}>
              {choice}
            </button>
          ))}
        </div>
      )}
      <div key={order} class="listing" tabIndex={0}>
        <table aria-label="Cases">
          <thead>
            <tr>
              <th>Case</th>
              <th>Score</th>
              <th>Change</th>
              <th>Interval</th>
              <td class="drawn" />
            </tr>
          </thead>
          <tbody>
            {shown.map((one) => {
              const task = [caseTask(run.score_task ?? "", one.case), one.case].find((name) => names.has(name));
              return (
                <tr key={one.case} data-tone={toneOfCase(run, one)}>
                  <th scope="row">{task === undefined ? one.case : <a href={linkTo(task)}>{one.case}</a>}</th>
                  <td title={String(one.metric)}>{number(one.metric)}</td>
                  <td class="change">{one.change === null ? NONE : change(one.change)}</td>
                  <td class="quiet">{one.interval?.map(change).join(" to ") ?? NONE}</td>
                  <td class="drawn">{one.change !== null && <Spread {...one} change={one.change} reach={reach} />}</td>
                </tr>
              );
            })}
          </tbody>
        </table>
      </div>
      {found.length === 0 && <p class="quiet">No case has that in its name.</p>}
      {shown.length < found.length && <button onClick={() => setAll(true)}>Show all {number(found.length)}</button>}
    </div>
  );
}

/** A change and its interval, on an axis from −`reach` to `reach`. */
function Spread({ change, interval, reach }: Case & { change: number; reach: number }) {
  const place = (fraction: number) => `${50 + (50 * fraction) / (reach || 1)}%`;
  return (
    <div class="spread" aria-hidden="true">
      {interval && <span class="range" style={{ left: place(interval[0]), right: place(-interval[1]) }} />}
      <span class="point" style={{ left: place(change) }} />
    </div>
  );
}

function Pairs({ run, pairs }: { run: Run; pairs: Pair[] }) {
  const tally = (side: ReturnType<typeof winner>) => pairs.filter((pair) => winner(run, pair) === side).length;
  return (
    <div class="part">
      <h3>
        {count(pairs.length, "pair")}
        <span class="quiet">
          {tally("candidate")} won, {tally("incumbent")} lost{tally("tie") > 0 && `, ${tally("tie")} tied`}
        </span>
      </h3>
      <div class="listing" tabIndex={0}>
        <table aria-label="Pairs">
          <thead>
            <tr>
              <th>Pair</th>
              <th>Incumbent</th>
              <th>Candidate</th>
              <th>Change</th>
              <th>Winner</th>
            </tr>
          </thead>
          <tbody>
            {pairs.map(([incumbent, own], index) => {
              const side = winner(run, [incumbent, own]);
              return (
                <tr key={index} data-tone={side === "candidate" ? "good" : "idle"}>
                  <th scope="row">{index + 1}</th>
                  <td title={String(incumbent)}>{number(incumbent)}</td>
                  <td title={String(own)}>{number(own)}</td>
                  <td>{incumbent ? <Change run={run} fraction={(own - incumbent) / Math.abs(incumbent)} /> : NONE}</td>
                  <td class="change">{side}</td>
                </tr>
              );
            })}
          </tbody>
        </table>
      </div>
    </div>
  );
}
