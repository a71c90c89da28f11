//! Runs builds, jobs and agents on this machine.
//!
//! A [`Host`] knows the machine, and what to keep from a command. A [`LocalExecutor`] adds the candidates: it builds
//! them, and gives each attempt a private view of the result. That view is made of overlay layers where the machine
//! allows it, and of a recycled copy elsewhere.

mod area;
mod build;
mod built;
mod cache;
mod contain;
mod copied;
mod copy;
mod environment;
mod executor;
mod fault;
mod gc;
mod gpus;
mod grants;
mod ground;
mod host;
mod layered;
mod layout;
mod lock;
mod out;
mod planted;
mod pyenv;
mod ready;
mod site;
mod slot;
mod times;
mod toolchain;
mod turn;
mod workspace;

pub use executor::LocalExecutor;
pub use gpus::{Gpu, gpus};
pub use host::{Host, NoIsolation};
pub use site::Site;
pub use workspace::WorkspaceCommand;
