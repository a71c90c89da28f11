//! One module for each command.

mod audit;

mod broker;
mod check;
mod compare;
mod deploy;
mod diff;
mod export;
mod gc;
mod init;
mod judging;
mod logs;
mod measure;
mod run;
mod serve;
mod shell;
mod status;

use anyhow::Result;
use clap::CommandFactory;

use crate::args::{Args, Command, Deploy, Document};
use crate::exit::{Exit, done};
use crate::project::Context;

pub(crate) fn dispatch(context: &Context, command: Command) -> Result<Exit> {
    match command {
        Command::Init => init::init(context),
        Command::Check => check::check(context),
        Command::Measure(args) => measure::measure(context, &args),
        Command::Regrade(args) => measure::regrade(context, args),
        Command::Compare(args) => compare::compare(context, &args),
        Command::Audit => audit::audit(context),
        Command::Run(args) => run::run(context, &args),
        Command::Status(args) => status::status(context, &args),
        Command::Logs(args) => logs::logs(context, &args),
        Command::Diff(args) => diff::diff(context, &args),
        Command::Export(args) => export::export(context, &args),
        Command::Shell(args) => shell::shell(context, &args),
        Command::Serve(args) => serve::serve(context, &args),
        Command::Broker(args) => broker::broker(context, &args),
        Command::Deploy(Deploy::Render(args)) => deploy::render(context, args),
        Command::Gc(args) => gc::gc(context, &args),
        Command::Schema { of: Document::Manifest } => done(&format!("{:#}", crucible_manifest::manifest_schema())),
        Command::Schema { of: Document::Profile } => done(&format!("{:#}", crucible_manifest::profile_schema())),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "crucible", &mut script);
            done(&String::from_utf8_lossy(&script))
        }
    }
}
