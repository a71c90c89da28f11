//! The command line.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, Subcommand, ValueEnum};

/// Judges code candidates through a graph of measurements
#[derive(Parser)]
#[command(
    name = "crucible",
    version,
    max_term_width = 100,
    after_help = "\
Example:
  crucible init && crucible measure

Exit status: 0 valid or done, 1 measured and not valid, 2 bad usage or configuration, 3 inconclusive"
)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) options: Options,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every command")]
pub(crate) struct Options {
    /// The manifest [default: the nearest crucible.toml at or above this folder]
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) manifest: Option<PathBuf>,
    /// The profile [default: crucible.profile.toml beside the manifest]
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) profile: Option<PathBuf>,
    /// The state folder [default: .crucible beside the manifest]
    #[arg(long, global = true, value_name = "DIR")]
    pub(crate) state_dir: Option<PathBuf>,
    /// The substrate's capabilities, in place of the profile's
    #[arg(long, global = true, value_name = "A,B", env = "CRUCIBLE_MEASURE_CAPS", hide_env_values = true)]
    pub(crate) caps: Option<String>,
    /// The most tasks at once, in place of the profile's
    #[arg(long, global = true, value_name = "N")]
    pub(crate) max_inflight: Option<NonZeroUsize>,
    /// Run jobs through this broker, with the token in CRUCIBLE_BROKER_TOKEN
    #[arg(long, global = true, value_name = "URL", env = "CRUCIBLE_BROKER_URL", hide_env_values = true)]
    pub(crate) broker: Option<String>,
    /// Print the result as one line of JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Write a manifest, a profile and a harness for this project; overwrites nothing
    #[command(after_help = "Example:\n  cd my-project && crucible init")]
    Init,
    /// Validate the manifest, and show the graph and what can run here; runs no job
    #[command(after_help = "Example:\n  crucible check --caps fp8-tc,nvlink")]
    Check,
    /// Take one reading of the working tree, or of a revision
    #[command(after_help = "Example:\n  crucible measure --rev HEAD~1 --json")]
    Measure(Measure),
    /// Run tasks again on a candidate that was measured before
    #[command(after_help = "Example:\n  crucible regrade --digest 3f9a1c --task racecheck")]
    Regrade(Regrade),
    /// Tell whether one revision scores better than another, beyond the noise
    #[command(after_help = "Example:\n  crucible compare origin/main HEAD --fail-on worse")]
    Compare(Compare),
    /// Test the judge with the manifest's controls, and measure its noise
    #[command(after_help = "Example:\n  crucible audit")]
    Audit,
    /// Let an agent improve the candidate, keeping only what the judge confirms
    #[command(after_help = "Example:\n  crucible run --iterations 20 --max-cost 15 --serve")]
    Run(Run),
    /// Show what is running, or what ran last
    #[command(after_help = "Example:\n  crucible status")]
    Status(Status),
    /// Print an attempt's log, its $OUT or its trace
    #[command(after_help = "Example:\n  crucible logs --task bench --follow")]
    Logs(Logs),
    /// Print what a candidate changed
    #[command(after_help = "Example:\n  crucible diff --iter 3")]
    Diff(Diff),
    /// Write a candidate's files into a new folder
    #[command(after_help = "Example:\n  crucible export --iter 3 ../third")]
    Export(Export),
    /// Open a shell in exactly what a task would see
    #[command(after_help = "Example:\n  crucible shell --task calc-diff")]
    Shell(Shell),
    /// Serve the live page and its JSON API
    #[command(after_help = "Example:\n  crucible serve --listen 127.0.0.1:7433")]
    Serve(Serve),
    /// Run jobs for engines elsewhere, as an MCP server
    #[command(after_help = "Example:\n  CRUCIBLE_BROKER_TOKEN=$(cat token) crucible broker --listen 127.0.0.1:7434")]
    Broker(Broker),
    /// Run the loop in a Kubernetes cluster
    #[command(
        subcommand,
        after_help = "Example:\n  crucible deploy render --image IMAGE --repo URL | kubectl apply -f -"
    )]
    Deploy(Deploy),
    /// Free built trees and old logs; results and sources stay
    #[command(after_help = "Example:\n  crucible gc --keep-logs 2d")]
    Gc(Gc),
    /// Print the JSON Schema of the manifest or the profile, for editors
    #[command(after_help = "Example:\n  crucible schema manifest > crucible.schema.json")]
    Schema { of: Document },
    /// Print a completion script for a shell
    #[command(
        after_help = "Example:\n  crucible completions bash > ~/.local/share/bash-completion/completions/crucible"
    )]
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Args)]
pub(crate) struct Measure {
    /// Measure this revision in place of the working tree
    #[arg(long)]
    pub(crate) rev: Option<String>,
    /// Measure the sources of a stored candidate, under today's judge
    #[arg(long, conflicts_with = "rev")]
    pub(crate) digest: Option<String>,
    /// Grade `baseline` tasks against this revision [default: HEAD, or its parent if HEAD is the candidate]
    #[arg(long, value_name = "REV")]
    pub(crate) base: Option<String>,
    /// Build and run every task, whatever the cache holds
    #[arg(long)]
    pub(crate) fresh: bool,
    #[command(flatten)]
    pub(crate) page: Page,
}

#[derive(clap::Args)]
pub(crate) struct Page {
    /// Serve the live page meanwhile, and print its link
    #[arg(long, value_name = "ADDR", num_args = 0..=1, default_missing_value = "127.0.0.1:0")]
    pub(crate) serve: Option<SocketAddr>,
}

#[derive(clap::Args)]
pub(crate) struct Regrade {
    /// The candidate, or a unique prefix of its digest
    #[arg(long)]
    pub(crate) digest: String,
    /// Rerun only this task [default: whatever did not pass]
    #[arg(long)]
    pub(crate) task: Option<String>,
    /// Grade `baseline` tasks against this revision [default: the base of its last reading]
    #[arg(long, value_name = "REV")]
    pub(crate) base: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct Compare {
    /// The revision to compare against
    pub(crate) rev_a: String,
    /// The revision that the outcome is about
    pub(crate) rev_b: String,
    /// Exit with 1 on this outcome
    #[arg(long, value_name = "OUTCOME")]
    pub(crate) fail_on: Option<FailOn>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum FailOn {
    Worse,
}

#[derive(clap::Args)]
pub(crate) struct Run {
    /// The run's total, across resumes [default: 10, unless another limit is given]
    #[arg(long, value_name = "N")]
    pub(crate) iterations: Option<u32>,
    /// Stop after this long, such as 90m or 8h, even during a turn or a reading
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub(crate) max_time: Option<Duration>,
    /// The most dollars that the agent may spend, across resumes
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub(crate) max_cost: Option<f64>,
    /// Keep this many iterations in flight at once, and merge the changes that win
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    pub(crate) parallel: u16,
    /// Stop after this many iterations with no keep
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) patience: Option<u32>,
    /// Start from an earlier run's best (by the run's name), a revision or a digest [default: HEAD]
    #[arg(long, value_name = "X", conflicts_with = "resume")]
    pub(crate) from: Option<String>,
    /// Go on with the last run, under the judge that it froze; start one if there is none
    #[arg(long)]
    pub(crate) resume: bool,
    #[command(flatten)]
    pub(crate) page: Page,
}

#[derive(clap::Args)]
pub(crate) struct Status {
    /// Show this candidate's last reading
    #[arg(long)]
    pub(crate) digest: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct Logs {
    /// The candidate [default: the last one read]
    #[arg(long)]
    pub(crate) digest: Option<String>,
    /// The task [default: the one that failed, or else the last to start]
    #[arg(long)]
    pub(crate) task: Option<String>,
    /// This attempt of the task [default: the last]
    #[arg(long, value_name = "N", requires = "task")]
    pub(crate) attempt: Option<u32>,
    /// The build, in place of a task
    #[arg(long, conflicts_with_all = ["task", "artifact"])]
    pub(crate) build: bool,
    /// The agent's turn in this iteration of the last run, in place of a task
    #[arg(long, value_name = "N", conflicts_with_all = ["digest", "task", "build", "artifact"])]
    pub(crate) turn: Option<u32>,
    /// Print the attempt's $OUT or trace in place of its log
    #[arg(long, visible_alias = "out")]
    pub(crate) artifact: bool,
    /// Keep printing until the attempt ends
    #[arg(long, short, conflicts_with = "artifact")]
    pub(crate) follow: bool,
}

#[derive(clap::Args)]
pub(crate) struct Which {
    /// The candidate [default: the last run's best]
    #[arg(long)]
    pub(crate) digest: Option<String>,
    /// The candidate of this iteration of the last run
    #[arg(long, value_name = "N", conflicts_with = "digest")]
    pub(crate) iter: Option<u32>,
}

#[derive(clap::Args)]
pub(crate) struct Export {
    #[command(flatten)]
    pub(crate) which: Which,
    /// The folder to make
    pub(crate) folder: PathBuf,
}

#[derive(clap::Args)]
pub(crate) struct Diff {
    #[command(flatten)]
    pub(crate) which: Which,
    /// Compare against this revision [default: what the candidate was made from, or the baseline for a run's best]
    #[arg(long, value_name = "REV")]
    pub(crate) base: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct Shell {
    /// The task; not needed with a measure_cmd
    #[arg(long)]
    pub(crate) task: Option<String>,
    /// A candidate that was measured before [default: the working tree]
    #[arg(long)]
    pub(crate) digest: Option<String>,
    /// Run this in place of an interactive shell, and exit with 1 if it fails
    #[arg(long, short)]
    pub(crate) command: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct Serve {
    /// Where to listen; the token is CRUCIBLE_SERVE_TOKEN, or a random one in the printed link
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7433")]
    pub(crate) listen: SocketAddr,
}

#[derive(clap::Args)]
pub(crate) struct Broker {
    /// Where to listen; callers need the token in CRUCIBLE_BROKER_TOKEN
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7434")]
    pub(crate) listen: SocketAddr,
}

#[derive(Subcommand)]
pub(crate) enum Deploy {
    /// Print the objects that run the loop and its broker
    #[command(after_help = "Example:\n  crucible deploy render --image IMAGE --repo URL | kubectl apply -f -")]
    Render(Render),
}

#[derive(clap::Args)]
pub(crate) struct Render {
    /// The image of the loop's pod
    #[arg(long, default_value = concat!("crucible:", env!("CARGO_PKG_VERSION")))]
    pub(crate) image: String,
    /// The git URL that the pod clones [default: this repository's origin]
    #[arg(long, value_name = "URL")]
    pub(crate) repo: Option<String>,
    /// The run's total
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub(crate) iterations: u32,
}

#[derive(clap::Args)]
pub(crate) struct Gc {
    /// Keep the logs that are younger than this
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "7d")]
    pub(crate) keep_logs: Duration,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Document {
    Manifest,
    Profile,
}

fn duration(text: &str) -> Result<Duration, String> {
    let days_are_24_hours = jiff::SpanRelativeTo::days_are_24_hours();
    let signed = text.parse::<jiff::Span>().and_then(|span| span.to_duration(days_are_24_hours));
    signed.and_then(Duration::try_from).map_err(|_| "expected a duration such as 30s, 90m, 8h or 7d".into())
}

fn dollars(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|usd: &f64| usd.is_finite() && *usd > 0.0).ok_or("expected a number above 0".into())
}
