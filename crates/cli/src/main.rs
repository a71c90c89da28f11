//! The `crucible` command: arguments, the environment, the terminal and exit codes.

mod args;
mod commands;
mod exit;
mod project;
mod show;
mod signals;
mod substrate;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    let args = args::Args::parse();
    let context = project::Context::new(args.options);
    let ended = commands::dispatch(&context, args.command);
    context.telemetry.shutdown();
    ended.unwrap_or_else(|error| exit::report(&error, context.stop.is_raised())).into()
}
