// Picks the view that the address names.

import { render } from "preact";
import { useLayoutEffect } from "preact/hooks";
import type { Runs } from "./api.gen";
import { link, stayConnected } from "./data/connection";
import { useApi } from "./data/feed";
import { address, followLinks, go, parse, type Route, to } from "./data/route";
import { useStore } from "./data/store";
import { watchForToken } from "./data/token";
import { Absent, Empty } from "./parts/layout";
import { CandidateView } from "./views/candidate";
import { Footnote, Locked, Notices, TopBar } from "./views/frame";
import { RunView } from "./views/run";
import { RunsView } from "./views/runs";
import { TaskView } from "./views/task";

function App() {
  const route = parse(useStore(address));
  const state = useStore(link);
  const answer = useApi<Runs>(to.runs);
  const runs = answer.data?.runs ?? [];

  const latest =
    route.view === "home" && !answer.data?.behind ? (runs.find((run) => run.live) ?? runs[0])?.name : undefined;
  useLayoutEffect(() => {
    if (latest !== undefined) go(to.run(latest), true);
  }, [latest]);

  return (
    <>
      <TopBar route={route} runs={runs} />
      <main data-link={state}>
        <Notices />
        {state === "locked" ? (
          <Locked />
        ) : answer.data ? (
          <View route={route} all={answer.data} />
        ) : (
          <Absent answer={answer} />
        )}
        <Footnote />
      </main>
    </>
  );
}

function View({ route, all }: { route: Route; all: Runs }) {
  const run = "run" in route ? all.runs.find(({ name }) => name === route.run) : undefined;
  if (all.behind && !run && route.view !== "runs") return <Absent answer={{}} />;
  if (route.view === "home" || route.view === "runs") return <RunsView {...all} />;
  if (run && route.view === "run") return <RunView key={run.name} run={run} />;
  if (run && route.view === "task") return <TaskView run={run} name={route.name} />;
  if (run && route.view === "candidate") return <CandidateView run={run} name={route.name} stateDir={all.state_dir} />;
  return (
    <Empty title="There is nothing at this address">
      <a href={to.runs}>See all runs</a>
    </Empty>
  );
}

watchForToken();
followLinks();
void stayConnected();
render(<App />, document.body);
