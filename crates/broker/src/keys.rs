//! What a result is filed under, beside the digest. The engine's cache and a served broker's memo both use this.

use crucible_manifest::JobTemplate;
use crucible_types::{Digest, Id};

use crate::Substrate;

/// Changing what is hashed here makes every user pay for every task again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Keys {
    /// Covers all that can change what the task measures.
    pub identity: Id,
    /// Covers what can only make it fail.
    pub limits: Id,
}

impl Keys {
    /// What all tasks of one template share. `env` stands for the template's variables where they hold values that
    /// differ from one run to the next, such as a token.
    pub fn of_job(template: &JobTemplate, substrate: &Substrate, env: Option<Digest>) -> Self {
        let env = env.unwrap_or_else(|| Digest::of_json(&template.env));
        Self {
            identity: Id::derived(&(&template.command, &template.kind, template.gpus, env, substrate.identity)),
            limits: Id::derived(&(substrate.limit(template), &template.transport_exit_codes, substrate.limits)),
        }
    }

    pub fn for_task(self, task: &str, case: Option<&str>) -> Self {
        let identity = match case {
            Some(case) => Id::derived(&(self.identity, task, case)),
            None => Id::derived(&(self.identity, task)),
        };
        Self { identity, ..self }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn stored_results_stay_under_the_same_keys() {
        let job =
            JobTemplate { command: "run".into(), env: [("N".into(), "1".into())].into(), ..JobTemplate::default() };
        let substrate = Substrate {
            identity: Digest::of("machine"),
            limits: Digest::of("limits"),
            toolchain: Default::default(),
            deadline: Duration::from_secs(60),
            isolation: String::new(),
            unguarded: Vec::new(),
            max_inflight: 1,
            max_gpus: 0,
            one_machine: true,
            detached: false,
        };
        let keys = Keys::of_job(&job, &substrate, None).for_task("t", None);
        assert_eq!(format!("{} {}", keys.identity, keys.limits), "8dec42cf34198867 b507f333d8ac0419");
    }
}
