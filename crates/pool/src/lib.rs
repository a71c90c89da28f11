//! Decides what may start: the one rule for slots, GPUs and exclusivity, for an engine and a broker alike.
//!
//! The owner of a [`Pool`] opens a [`Round`] whenever something has changed, and offers it the waiting work, the most
//! urgent first. Work that must wait reserves what it needs, so that later work cannot starve it.

/// What a substrate offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub slots: usize,
    /// The GPUs of the one machine that all jobs share. `None` on a cluster, which places its own jobs: there, only
    /// slots count.
    pub machine_gpus: Option<u32>,
}

/// What one piece of work holds while it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Demand {
    pub share: Share,
    pub gpus: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Share {
    /// An agent's turn. It neither waits for an exclusive job nor holds one up.
    NoSlot,
    Slot,
    /// No other job or build runs meanwhile.
    Exclusive,
}

impl Demand {
    pub const BUILD: Self = Self { share: Share::Slot, gpus: 0 };

    pub fn job(gpus: u32, exclusive: bool) -> Self {
        Self { share: if exclusive { Share::Exclusive } else { Share::Slot }, gpus }
    }

    pub fn turn(gpus: u32) -> Self {
        Self { share: Share::NoSlot, gpus }
    }
}

/// Why work cannot start yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// All of this many slots are taken.
    Slot(usize),
    Gpus,
    /// It is exclusive, and other work has to finish.
    Quiet,
    /// An exclusive job is running, or is ahead of it.
    Exclusive,
}

/// What is in use. The limits are given with each round, since a substrate can change while work runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pool {
    slots: usize,
    exclusive: usize,
    gpus: u32,
}

impl Pool {
    pub fn round(&mut self) -> Round<'_> {
        Round { pool: self, reserved_gpus: 0, reserved_machine: false }
    }

    /// Gives back what [`Round::take`] took.
    pub fn release(&mut self, demand: Demand) {
        self.slots -= usize::from(demand.share != Share::NoSlot);
        self.exclusive -= usize::from(demand.share == Share::Exclusive);
        self.gpus -= demand.gpus;
    }
}

/// One pass over the waiting work. Its reservations end with it.
pub struct Round<'a> {
    pool: &'a mut Pool,
    reserved_gpus: u32,
    reserved_machine: bool,
}

impl Round<'_> {
    /// `None` if the work can start now.
    pub fn obstacle(&self, demand: Demand, limits: Limits) -> Option<Wait> {
        let one_machine = limits.machine_gpus.is_some();
        if demand.share != Share::NoSlot {
            if one_machine && (self.reserved_machine || self.pool.exclusive > 0) {
                return Some(Wait::Exclusive);
            }
            if one_machine && demand.share == Share::Exclusive && self.pool.slots > 0 {
                return Some(Wait::Quiet);
            }
            if self.pool.slots >= limits.slots {
                return Some(Wait::Slot(limits.slots));
            }
        }
        let free_gpus = limits.machine_gpus?.saturating_sub(self.pool.gpus.saturating_add(self.reserved_gpus));
        (demand.gpus > free_gpus).then_some(Wait::Gpus)
    }

    pub fn take(&mut self, demand: Demand) {
        self.pool.slots += usize::from(demand.share != Share::NoSlot);
        self.pool.exclusive += usize::from(demand.share == Share::Exclusive);
        self.pool.gpus += demand.gpus;
    }

    /// Keeps what this waiting work needs from the work that is offered after it.
    pub fn reserve(&mut self, demand: Demand) {
        self.reserved_gpus = self.reserved_gpus.saturating_add(demand.gpus);
        self.reserved_machine |= demand.share == Share::Exclusive;
    }

    /// Starts the work if it can start, and reserves for it otherwise.
    pub fn offer(&mut self, demand: Demand, limits: Limits) -> Result<(), Wait> {
        match self.obstacle(demand, limits) {
            Some(wait) => {
                self.reserve(demand);
                Err(wait)
            }
            None => {
                self.take(demand);
                Ok(())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MACHINE: Limits = Limits { slots: 3, machine_gpus: Some(2) };
    const ALONE: Demand = Demand { share: Share::Exclusive, gpus: 0 };

    fn job(gpus: u32) -> Demand {
        Demand::job(gpus, false)
    }

    fn waits(limits: Limits, running: &[Demand], queued: &[Demand]) -> Vec<Option<Wait>> {
        let mut pool = Pool::default();
        let mut round = pool.round();
        running.iter().for_each(|&demand| round.take(demand));
        queued.iter().map(|&demand| round.offer(demand, limits).err()).collect()
    }

    #[test]
    fn only_jobs_without_gpus_pass_one_that_waits_for_them() {
        assert_eq!(waits(MACHINE, &[job(1)], &[job(2), job(1), job(0)]), [Some(Wait::Gpus), Some(Wait::Gpus), None]);
    }

    #[test]
    fn no_job_passes_an_exclusive_one() {
        assert_eq!(waits(MACHINE, &[job(0)], &[ALONE, job(0)]), [Some(Wait::Quiet), Some(Wait::Exclusive)]);
        assert_eq!(waits(MACHINE, &[], &[ALONE, job(0)]), [None, Some(Wait::Exclusive)]);
    }

    #[test]
    fn a_turn_competes_for_gpus_only() {
        assert_eq!(waits(MACHINE, &[Demand::turn(1); 1], &[ALONE, Demand::turn(1)]), [None, None]);
        assert_eq!(waits(MACHINE, &[Demand::turn(2)], &[Demand::job(1, true)]), [Some(Wait::Gpus)]);
    }

    #[test]
    fn on_a_cluster_only_slots_count() {
        let cluster = Limits { slots: 3, machine_gpus: None };
        assert_eq!(waits(cluster, &[ALONE], &[job(8), ALONE, job(0)]), [None, None, Some(Wait::Slot(3))]);
    }

    #[test]
    fn all_work_runs_and_no_limit_is_ever_passed() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let shares = [Share::NoSlot, Share::Slot, Share::Slot, Share::Slot, Share::Exclusive];
            let demand = |_| Demand { share: shares[rng.usize(..shares.len())], gpus: rng.u32(..=2) };
            let mut queued: Vec<Demand> = (0..30).map(demand).collect();
            let (mut pool, mut running) = (Pool::default(), Vec::new());
            for _ in 0..30 {
                let mut round = pool.round();
                running.extend(queued.extract_if(.., |demand| round.offer(*demand, MACHINE).is_ok()));
                let jobs: Vec<_> = running.iter().filter(|it| it.share != Share::NoSlot).collect();
                assert!(jobs.len() <= 3 && running.iter().map(|it| it.gpus).sum::<u32>() <= 2, "seed {seed}");
                assert!(jobs.len() <= 1 || jobs.iter().all(|it| it.share == Share::Slot), "seed {seed}");
                pool.release(running.remove(rng.usize(..running.len())));
            }
            assert_eq!((queued, pool), (Vec::new(), Pool::default()), "seed {seed}");
        }
    }
}
