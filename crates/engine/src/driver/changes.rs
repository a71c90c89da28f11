//! Tells the user why results that they have paid for are not served.

use std::collections::BTreeSet;

use crucible_broker::Substrate;
use crucible_record::{Event, Key, SubstrateSeen};

use crate::{Error, Session};

const MOST_NAMED: usize = 6;

/// Logs the substrate if it is not the last one in the log, and says what has changed.
pub(super) fn report(session: &mut Session, substrate: &Substrate) -> Result<(), Error> {
    let last = match session.log.find(Key::Substrates).next().transpose()?.map(|entry| entry.event) {
        Some(Event::Substrate(last)) => Some(last),
        _ => None,
    };
    if last.as_ref().is_some_and(|last| last.identity == substrate.identity.into()) {
        return Ok(());
    }
    let now = SubstrateSeen { identity: substrate.identity.into(), toolchain: substrate.toolchain.clone() };
    if let Some(last) = last {
        let what = differences(&last, &now);
        session
            .observer
            .notice(&format!("the substrate has changed, so earlier results and builds do not count: {what}"));
    }
    session.emit(Event::Substrate(now));
    Ok(())
}

fn differences(old: &SubstrateSeen, new: &SubstrateSeen) -> String {
    let parts: BTreeSet<&String> = old.toolchain.keys().chain(new.toolchain.keys()).collect();
    let describe = |part: &String| match (old.toolchain.get(part), new.toolchain.get(part)) {
        (Some(old), Some(new)) if old == new => None,
        (Some(old), Some(new)) => Some(format!("{part} was {old}, and is {new}")),
        (None, new) => new.map(|new| format!("{part} is new: {new}")),
        (Some(_), None) => Some(format!("{part} is gone")),
    };
    let changed: Vec<String> = parts.into_iter().filter_map(describe).collect();
    match changed.len() {
        0 => "the machine, its GPUs, the isolation or the output of fingerprint_cmd differs".into(),
        1..=MOST_NAMED => changed.join("; "),
        count => format!("{}; and {} more", changed[..MOST_NAMED].join("; "), count - MOST_NAMED),
    }
}
