//! The local executor against real processes, under every isolation that this machine allows.

mod builds;
mod damage;
mod disks;
mod gpus;
mod identity;
mod jobs;
mod kit;
mod network;
mod parts;
mod processes;
mod second_engine;
mod shell;
mod times;
mod toolchains;
mod workspace;
