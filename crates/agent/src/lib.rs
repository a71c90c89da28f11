//! One confined turn of a coding agent.

mod agent;
mod briefing;
mod claude;
mod codex;
mod codex_failure;
mod command;
mod error;
mod install;
mod login;
mod program;
mod prompt;
mod transcript;

pub use agent::{Agent, Turn, TurnEnd, TurnReport};
pub use briefing::{Attempt, Briefing, CaseFigure, DETAILED_ATTEMPTS, Underway};
pub use error::AgentError;
