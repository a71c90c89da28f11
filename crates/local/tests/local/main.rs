//! The local executor against real processes, under every isolation that this machine allows.

mod builds;
mod damage;
mod disks;
mod gpus;
mod jobs;
mod kit;
mod network;
mod processes;
mod second_engine;
mod shell;
mod toolchains;
mod workspace;
