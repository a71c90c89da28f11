//! A task with `cases` stands for one task for each.

use std::ops::Range;

use crate::keys::manifest::TaskKeys;
use crate::keys::shape::At;
use crate::report::{Report, Span};

pub(super) const MAX_TASKS: usize = 20_000;
const MAX_CASES: usize = 1000;

/// One task of the graph, and where it was declared.
pub(super) struct Instance<'a> {
    pub(super) declared: &'a At<TaskKeys>,
    pub(super) case: Option<&'a At<String>>,
    /// With the case in brackets. `None` if the declaration has no name.
    pub(super) name: Option<String>,
    /// The places of all instances of the same declaration.
    pub(super) siblings: Range<usize>,
}

impl Instance<'_> {
    /// Where the name that tells it from other tasks is written.
    pub(super) fn span(&self) -> &Span {
        self.case.map_or_else(|| name_span(self.declared), |case| &case.span)
    }
}

pub(super) fn name_span(task: &At<TaskKeys>) -> &Span {
    task.value.name.span.as_ref().unwrap_or(&task.span)
}

/// `None` if there are too many.
pub(super) fn expand<'a>(declared: &'a [At<TaskKeys>], report: &mut Report<'_>) -> Option<Vec<Instance<'a>>> {
    let mut instances = Vec::with_capacity(declared.len());
    for task in declared {
        let TaskKeys { name, cases, .. } = &task.value;
        let mut listed: Vec<_> = cases.value.iter().flatten().map(Some).collect();
        let span = cases.span.as_ref().unwrap_or(&task.span);
        if listed.is_empty() {
            if cases.value.is_some() {
                report.error_with(span, "`cases` is empty", "list at least one, or remove the key");
            }
            listed.push(None);
        }
        let siblings = instances.len()..instances.len() + listed.len();
        if listed.len() > MAX_CASES {
            report.error(span, format!("{} cases are more than the limit of 1,000", listed.len()));
            return None;
        }
        if siblings.end > MAX_TASKS {
            report.error(span, "with their cases, the tasks are more than the limit of 20,000");
            return None;
        }
        for case in listed {
            let with_case = |name: &String| case.map_or_else(|| name.clone(), |case| format!("{name}[{}]", case.value));
            let name = name.value.as_ref().map(with_case);
            instances.push(Instance { declared: task, case, name, siblings: siblings.clone() });
        }
    }
    Some(instances)
}
