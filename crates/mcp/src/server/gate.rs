//! Decides which waiting jobs may start, across all of a broker's callers.

use crucible_broker::Substrate;

#[derive(Clone, Copy, Debug)]
pub(super) struct Capacity {
    pub(super) slots: usize,
    /// Set when jobs share one machine. A cluster places its own pods, so there only slots count.
    pub(super) shared_gpus: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Demand {
    pub(super) gpus: u32,
    pub(super) exclusive: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(super) enum Wait {
    #[error("the broker is running its limit of {0} at once")]
    Slot(usize),
    #[error("the broker's GPUs are in use")]
    Gpus,
    #[error("it is exclusive, and the broker has other work to finish")]
    Quiet,
    #[error("an exclusive job is ahead of it at the broker")]
    Exclusive,
}

impl Capacity {
    pub(super) fn of(substrate: &Substrate) -> Self {
        Self { slots: substrate.max_inflight.max(1), shared_gpus: substrate.one_machine.then_some(substrate.max_gpus) }
    }

    /// For each queued job in turn, why it must go on waiting, or `None` if it starts now.
    ///
    /// First come, first served, except that a job without GPUs may pass those that wait for some. So none starves.
    pub(super) fn admit(self, running: &[Demand], queued: &[Demand]) -> Vec<Option<Wait>> {
        let one_machine = self.shared_gpus.is_some();
        let mut busy = running.len();
        let mut free_gpus =
            running.iter().fold(self.shared_gpus.unwrap_or(0), |free, job| free.saturating_sub(job.gpus));
        let mut closed = one_machine && running.iter().any(|job| job.exclusive);
        let decide = |job: &Demand| {
            let (exclusive, gpus) = if one_machine { (job.exclusive, job.gpus) } else { (false, 0) };
            let wait = if closed {
                Some(Wait::Exclusive)
            } else if exclusive && busy > 0 {
                Some(Wait::Quiet)
            } else if busy >= self.slots {
                Some(Wait::Slot(self.slots))
            } else {
                (gpus > free_gpus).then_some(Wait::Gpus)
            };
            busy += usize::from(wait.is_none());
            // A job that lacks GPUs keeps those that are free from the jobs behind it.
            free_gpus = free_gpus.saturating_sub(gpus);
            closed |= exclusive;
            wait
        };
        queued.iter().map(decide).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const MACHINE: Capacity = Capacity { slots: 3, shared_gpus: Some(2) };
    const PLAIN: Demand = Demand { gpus: 0, exclusive: false };
    const ALONE: Demand = Demand { gpus: 0, exclusive: true };

    fn gpus(gpus: u32) -> Demand {
        Demand { gpus, exclusive: false }
    }

    #[test]
    fn only_jobs_without_gpus_pass_one_that_waits_for_them() {
        assert_eq!(MACHINE.admit(&[gpus(1)], &[gpus(2), gpus(1), PLAIN]), [Some(Wait::Gpus), Some(Wait::Gpus), None]);
    }

    #[test]
    fn nothing_passes_an_exclusive_job() {
        assert_eq!(MACHINE.admit(&[PLAIN], &[ALONE, PLAIN]), [Some(Wait::Quiet), Some(Wait::Exclusive)]);
        assert_eq!(MACHINE.admit(&[], &[ALONE, PLAIN]), [None, Some(Wait::Exclusive)]);
    }

    #[test]
    fn on_a_cluster_only_slots_count() {
        let cluster = Capacity { slots: 3, shared_gpus: None };
        assert_eq!(cluster.admit(&[ALONE], &[gpus(8), ALONE, PLAIN]), [None, None, Some(Wait::Slot(3))]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_job_runs_and_no_limit_is_ever_passed(jobs in prop::collection::vec((0..=2u32, 0..5u8, 0..3usize), 1..40)) {
            let mut queued: Vec<_> = jobs.iter().map(|&(gpus, rare, _)| Demand { gpus, exclusive: rare == 0 }).collect();
            let mut running = Vec::new();
            for &(_, _, ends) in &jobs {
                let mut waits = MACHINE.admit(&running, &queued).into_iter();
                running.extend(queued.extract_if(.., |_| waits.next() == Some(None)));
                prop_assert!((1..=3).contains(&running.len()));
                prop_assert!(running.iter().map(|job| job.gpus).sum::<u32>() <= 2);
                prop_assert!(running.len() == 1 || running.iter().all(|job| !job.exclusive));
                running.remove(ends % running.len());
            }
            prop_assert!(queued.is_empty() && running.is_empty());
        }
    }
}
