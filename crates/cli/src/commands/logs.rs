//! `logs`: what one attempt, build or turn printed or wrote.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use crucible_engine::latest_run;
use crucible_manifest::Manifest;
use crucible_record::{Entry, Event, Key, Log, TaskResult, is_alive};
use crucible_trees::Store;
use crucible_types::{Digest, Id, Out, StateDir, TaskReport};

use crate::args::Logs;
use crate::exit::Exit;
use crate::project::Context;
use crate::show;
use crate::substrate::Substrates;

const POLL: Duration = Duration::from_millis(100);

/// What the arguments name.
struct Source {
    id: Id,
    /// The engine that started it, for as long as it has not ended.
    open: Option<Id>,
    result: Option<TaskResult>,
}

pub(super) fn logs(context: &Context, args: &Logs) -> Result<Exit> {
    let (state, mut log) = context.records()?;
    let digest = match &args.digest {
        Some(prefix) => Some(Store::open(state.trees())?.resolve(prefix)?),
        None => log.find(Key::AllReadings).next().transpose()?.and_then(|entry| match entry.event {
            Event::ReadingStarted(start) => Some(start.digest),
            _ => None,
        }),
    };
    let find = |log: &Log, id| match args.turn {
        Some(iter) => find_turn(log, iter),
        None => find_attempt(log, digest.context("nothing has been measured here yet")?, args, id),
    };
    let mut source = find(&log, None)?;
    if args.artifact {
        return print_artifact(&state, &log, &source);
    }
    let (id, mut offset) = (source.id, 0);
    loop {
        let Some(printed) = print_from(&state, id, offset)? else { return Ok(Exit::Done) };
        offset += printed;
        match source.open.filter(|_| args.follow) {
            None => break,
            Some(engine) if is_alive(&state, engine) => std::thread::sleep(POLL),
            Some(_) => return follow_broker(context, id, offset),
        }
        if log.catch_up()? {
            source = find(&log, Some(id))?;
        }
    }
    if offset == 0 {
        show::to_stderr("The log is empty: it printed nothing, or `crucible gc` has freed it.");
    }
    Ok(Exit::Done)
}

/// How many bytes it printed; `None` once nobody reads them.
fn print_from(state: &StateDir, id: Id, offset: u64) -> Result<Option<u64>> {
    let copy = |mut file: File| {
        let mut stdout = io::stdout().lock();
        file.seek(SeekFrom::Start(offset))?;
        io::copy(&mut file, &mut stdout).and_then(|bytes| stdout.flush().map(|()| bytes))
    };
    match File::open(state.job_log(id)).and_then(copy) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Some(0)),
        Err(error) => show::unless_closed::<()>(Err(error)).map(|()| None),
    }
}

/// No engine mirrors the job's log any more, but a broker elsewhere may still be running it.
fn follow_broker(context: &Context, id: Id, mut offset: u64) -> Result<Exit> {
    let Some(url) = context.broker_url() else {
        show::warning("the engine that started this attempt is gone");
        return Ok(Exit::Done);
    };
    let project = context.project(Manifest::load_for_stored)?;
    let remote = Substrates { project: &project, reference: None }.remote(url)?;
    loop {
        let chunk = remote.fetch_log(id, offset)?;
        offset += chunk.bytes.len() as u64;
        let written = io::stdout().write_all(&chunk.bytes).and_then(|()| io::stdout().flush());
        if written.is_err() || (!chunk.running && chunk.bytes.is_empty()) {
            return show::unless_closed(written).map(|()| Exit::Done);
        }
    }
}

fn print_artifact(state: &StateDir, log: &Log, source: &Source) -> Result<Exit> {
    let measured = source.result.as_ref().and_then(|result| log.measurement(result));
    show::unless_closed(match measured.context("that attempt measured nothing")?.out {
        Out::Text(text) => io::stdout().write_all(text.as_bytes()),
        Out::Trace(_) => {
            let path = state.artifact(source.id);
            let mut trace = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
            io::copy(&mut trace, &mut io::stdout().lock()).map(drop)
        }
        _ => bail!("that attempt left no usable $OUT"),
    })?;
    Ok(Exit::Done)
}

fn find_turn(log: &Log, iter: u32) -> Result<Source> {
    let run = latest_run(log)?.context("there has been no run here")?;
    let mut ended = false;
    for entry in log.find(Key::Run(&run.name)) {
        match entry?.event {
            Event::TurnResult(turn) if turn.iter == iter => ended = true,
            Event::TurnStarted(turn) if turn.iter == iter => {
                return Ok(Source { id: turn.id, open: (!ended).then_some(run.engine), result: None });
            }
            _ => {}
        }
    }
    bail!("run {} has no turn {iter}", run.name)
}

/// A bare name stands for each of its cases.
fn is_named(task: &str, name: &str) -> bool {
    task.strip_prefix(name).is_some_and(|rest| rest.is_empty() || (rest.starts_with('[') && rest.ends_with(']')))
}

/// The newest attempt on the digest that fits, which is in an earlier reading if the last was served from cache.
fn find_attempt(log: &Log, digest: Digest, args: &Logs, mut wanted: Option<Id>) -> Result<Source> {
    for (age, reading) in log.readings(Key::Readings(digest)).enumerate() {
        let reading = reading?;
        let Some(Entry { event: Event::ReadingStarted(start), .. }) = reading.first() else { continue };
        if let (0, None, false, Some(Event::Verdict(reached))) =
            (age, &args.task, args.build, reading.last().map(|it| &it.event))
        {
            wanted = wanted.or(reached.verdict.log);
        }
        if let Some(Event::Verdict(reached)) = reading.last().map(|entry| &entry.event) {
            let is_asked = |task: &&TaskReport| match (wanted, &args.task) {
                (Some(wanted), _) => task.id == Some(wanted),
                (None, name) => name.as_ref().is_some_and(|name| is_named(&task.task, name)),
            };
            if let Some(task) = reached.verdict.detail.tasks.iter().rfind(is_asked)
                && let (0, Some(other)) = (age, task.ran_on)
            {
                return find_attempt(log, other, args, task.id);
            }
        }
        let fits = |id: Id, task: Option<&String>, attempt: u32, on: Digest| match wanted {
            Some(wanted) => id == wanted,
            None if args.build => task.is_none() && on == digest,
            None => {
                let named = args.task.as_ref().is_none_or(|name| task.is_some_and(|task| is_named(task, name)));
                named && on == digest && args.attempt.is_none_or(|wanted| wanted == attempt)
            }
        };
        let mut reused = None;
        for entry in reading.iter().rev() {
            let (id, task, attempt, on, open, result) = match &entry.event {
                Event::TaskResult(it) | Event::CommandResult(it) => {
                    (it.id, Some(&it.task), it.attempt, it.digest, None, Some(it))
                }
                Event::TaskStarted(it) | Event::CommandStarted(it) => {
                    (it.id, Some(&it.task), it.attempt, it.digest, Some(start.engine), None)
                }
                Event::BuildResult(it) if it.reused => {
                    reused = Some(it.build.id);
                    continue;
                }
                Event::BuildResult(it) => (Some(it.build.id), None, it.build.attempt, it.build.digest, None, None),
                Event::BuildStarted(it) => (Some(it.id), None, it.attempt, it.digest, Some(start.engine), None),
                _ => continue,
            };
            if let Some(id) = id.filter(|&id| reused != Some(id) && fits(id, task, attempt, on)) {
                return Ok(Source { id, open, result: result.cloned() });
            }
        }
    }
    match (wanted, &args.task) {
        // The log of `grade_cmd`, which is no attempt.
        (Some(id), _) => Ok(Source { id, open: None, result: None }),
        (None, Some(task)) => bail!("no such attempt of `{task}` has run on {}", digest.short()),
        (None, None) => bail!("nothing of that kind has run on {}", digest.short()),
    }
}
