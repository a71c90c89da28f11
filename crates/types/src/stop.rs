//! A request to stop, shared between threads.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::guard;

/// Clones share one flag, which is only ever raised.
#[derive(Clone, Default)]
pub struct Stop(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    raised: bool,
    next: u64,
    listeners: BTreeMap<u64, Box<dyn FnOnce() + Send>>,
}

/// Dropping it withdraws the listener.
#[must_use]
pub struct Subscription(Stop, u64);

impl Stop {
    fn state(&self) -> MutexGuard<'_, State> {
        guard(&self.0.0)
    }

    pub fn raise(&self) {
        let listeners = {
            let mut state = self.state();
            state.raised = true;
            std::mem::take(&mut state.listeners)
        };
        self.0.1.notify_all();
        listeners.into_values().for_each(|listener| listener());
    }

    pub fn is_raised(&self) -> bool {
        self.state().raised
    }

    /// Sleeps until the flag is raised, for `limit` at most. Returns whether it was raised.
    pub fn wait(&self, limit: Duration) -> bool {
        let woken = self.0.1.wait_timeout_while(self.state(), limit, |state| !state.raised);
        woken.unwrap_or_else(PoisonError::into_inner).0.raised
    }

    /// Calls `listener` when the flag is raised, or at once if it already is.
    pub fn on_raise(&self, listener: impl FnOnce() + Send + 'static) -> Subscription {
        let mut state = self.state();
        let key = state.next;
        state.next += 1;
        if state.raised {
            drop(state);
            listener();
        } else {
            state.listeners.insert(key, Box::new(listener));
        }
        Subscription(self.clone(), key)
    }

    /// A flag that can be raised alone, and is raised with this one while the subscription lives.
    pub fn child(&self) -> (Stop, Subscription) {
        let child = Stop::default();
        let raised_with_parent = child.clone();
        (child, self.on_raise(move || raised_with_parent.raise()))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.0.state().listeners.remove(&self.1);
    }
}
