//! Whether a candidate's build left code for the harness to run.

use std::collections::BTreeSet;

/// How far the candidate's build has been held against the base's.
#[derive(Debug, PartialEq)]
pub(crate) enum Vetting {
    /// It is not asked for, or it is over.
    Settled,
    AwaitsCandidate,
    /// With what the candidate's build planted.
    AwaitsBase(BTreeSet<String>),
}

/// Why the candidate is invalid, if its build planted something at a path where the base's did not.
pub(crate) fn objection(candidate: &BTreeSet<String>, base: &BTreeSet<String>) -> Option<String> {
    const MOST_NAMED: usize = 3;
    let new: Vec<_> = candidate.difference(base).map(|path| crucible_types::excerpt(path, 300)).collect();
    let named = new.chunks(MOST_NAMED).next()?.join(", ");
    let more = if new.len() > MOST_NAMED { format!(" and {} more", new.len() - MOST_NAMED) } else { String::new() };
    Some(format!(
        "the build wrote start-up code or replaced a toolchain's file, which the baseline's does not: {named}{more}"
    ))
}
