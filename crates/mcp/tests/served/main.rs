//! A real server and its callers, over real sockets. Jobs are real shells, run without a sandbox.

mod engine;
mod faults;
mod fuzz;
mod relay;
mod rig;
mod scripts;
mod shell;
