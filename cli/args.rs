//! The command line.

use crate::values::*;
use clap::builder::BoolishValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use tracecap_collector::agent::{SERVE_COMMAND, START_COMMAND, Settings};
use tracecap_collector::inspect::VISIT_COMMAND;
use tracecap_collector::launch::{RELAUNCH_COMMAND, REPORT_COMMAND, STATUS_COMMAND};

/// Says which rank stalled an MPI job, why, what it cost and what to change
#[derive(Parser)]
#[command(name = "tracecap", version, max_term_width = 110)]
#[command(before_help = "Example: tracecap run -- mpirun -np 64 ./app")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Trace a job, then print a short report on stderr
    #[command(before_help = "Example: tracecap run -o slow-run -- mpirun -np 64 ./app input.dat")]
    Run(Run),
    /// Print ranked findings, then where the time went
    #[command(before_help = "Example: tracecap report slow-run --from 90s --to 2.5m --ranks 0-7")]
    Report(Report),
    /// Show where every rank is now, or was when it died, and whom it waits for
    #[command(before_help = "Example: tracecap status --stacks")]
    Status(Status),
    /// Show what changed between runs, and what that cost
    #[command(before_help = "Example: tracecap compare good-run bad-run")]
    Compare(Compare),
    /// Browse findings and timelines, finished or live
    #[command(before_help = "Example: tracecap tui good-run bad-run")]
    Tui(Tui),
    /// Write a run for another viewer
    #[command(
        before_help = "Example: tracecap export slow-run --format perfetto --from 9s --to 10s -o slow.pftrace"
    )]
    Export(Export),
    /// Query one archive, many, or a folder of them
    #[command(before_help = "Example: tracecap sql -c 'SELECT function, count(*) FROM mpi_calls GROUP BY 1'")]
    Sql(Sql),
    /// Serve `sql --cluster` on this machine
    #[command(before_help = "Example: srun tracecap worker --cluster ~/cluster --listen 0.0.0.0")]
    Worker(Worker),
    /// Put an archive into one file, which every command reads
    #[command(before_help = "Example: tracecap pack slow-run --redact -o slow-run.tracecap")]
    Pack(Pack),
    /// Show what can be captured on this host as this user, and the fix for the rest
    #[command(before_help = "Example: srun tracecap doctor")]
    Doctor,
    /// Print a shell's completions
    #[command(
        before_help = "Example: tracecap completions bash >~/.local/share/bash-completion/completions/tracecap"
    )]
    Completions {
        #[arg(value_enum, ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write the man pages into a folder
    #[command(before_help = "Example: tracecap man ~/.local/share/man/man1")]
    Man {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    #[command(name = START_COMMAND, hide = true)]
    StartAgent {
        #[arg(value_parser = settings)]
        settings: Settings,
    },
    #[command(name = RELAUNCH_COMMAND, hide = true)]
    Relaunch { launcher: PathBuf, words: Vec<OsString> },
    #[command(name = SERVE_COMMAND, hide = true)]
    Agent {
        #[arg(value_parser = settings)]
        settings: Settings,
    },
    #[command(name = REPORT_COMMAND, hide = true)]
    SaveReport { archive: PathBuf },
    #[command(name = STATUS_COMMAND, hide = true)]
    SaveStatus { archive: PathBuf },
    #[command(name = VISIT_COMMAND, hide = true)]
    Visit { job: String },
}

#[derive(Args)]
pub struct Run {
    /// The archive's folder, which must not exist [default: tracecap-<job id or start time>]
    #[arg(short, long, value_name = "DIR", env = "TRACECAP_OUTPUT")]
    pub output: Option<PathBuf>,
    /// Only write the archive
    #[arg(long, env = "TRACECAP_NO_REPORT", value_parser = BoolishValueParser::new())]
    pub no_report: bool,
    /// Stop capturing after this time, such as 10m. The job runs on
    #[arg(long, value_name = "TIME", env = "TRACECAP_DURATION", value_parser = positive_duration)]
    pub duration: Option<Duration>,
    /// Past this size, keep only totals, long stalls and the first and newest calls
    #[arg(long, value_name = "SIZE", env = "TRACECAP_MAX_SIZE", default_value = "10G", value_parser = size)]
    pub max_size: u64,
    /// Print the status once no rank has finished a call for this time
    #[arg(long, value_name = "TIME", env = "TRACECAP_HANG_AFTER", default_value = "5m", value_parser = positive_duration)]
    pub hang_after: Duration,
    /// What to do with a job that hangs
    #[arg(long, value_enum, env = "TRACECAP_ON_HANG", default_value_t, ignore_case = true)]
    pub on_hang: OnHang,
    /// Let a group read the archive [default: your primary group]
    #[arg(long, value_name = "NAME", env = "TRACECAP_GROUP", num_args = 0..=1, default_missing_value = "yes", value_parser = group)]
    pub group: Option<Sharing>,
    /// A launcher line, a script that holds one, or a plain program
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum OnHang {
    /// Leave it alone
    #[default]
    Report,
    Kill,
}

#[derive(Args)]
pub struct Status {
    /// The archive [default: the newest in this folder]
    #[arg(value_name = "DIR", group = "subject")]
    pub archive: Option<PathBuf>,
    /// Look at the ranks below this launcher, in a job that nobody traces
    #[arg(long, group = "subject", value_parser = clap::value_parser!(i32).range(1..))]
    pub pid: Option<i32>,
    /// Look at the ranks of this Slurm job, which nobody traces
    #[arg(long, value_name = "ID", group = "subject")]
    pub job: Option<String>,
    /// Add merged call stacks
    #[arg(long)]
    pub stacks: bool,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub format: StatusFormat,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum StatusFormat {
    #[default]
    Text,
    Json,
}

#[derive(Args)]
pub struct Pack {
    /// The archive [default: the newest in this folder]
    #[arg(value_name = "DIR")]
    pub archive: Option<PathBuf>,
    /// Replace the names of users, hosts and paths, and addresses
    #[arg(long)]
    pub redact: bool,
    /// The file, which must not exist
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
}

#[derive(Args)]
pub struct Report {
    /// The archive [default: the newest in this folder]
    #[arg(value_name = "DIR")]
    pub archive: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub format: ReportFormat,
    #[command(flatten)]
    pub scope: Scope,
    /// Exit with status 3 if a finding costs more than this share of the run
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    pub fail_over: Option<f64>,
}

#[derive(Args)]
pub struct Compare {
    /// The run to compare with
    pub base: PathBuf,
    /// The last is compared with BASE. Any before it that have BASE's set-up measure the noise
    #[arg(value_name = "OTHER", required = true)]
    pub others: Vec<PathBuf>,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub format: ReportFormat,
}

#[derive(Args)]
pub struct Scope {
    /// Leave out what came before this time from the start of the run, such as 90s or 1.5m
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub from: Option<Duration>,
    /// Leave out what came after this time
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub to: Option<Duration>,
    /// Count only these ranks' time and waits, such as 0-7,12
    #[arg(long, value_name = "LIST", value_parser = ranks)]
    pub ranks: Option<Ranks>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum ReportFormat {
    #[default]
    Text,
    Json,
    /// One page that needs no network
    Html,
}

impl Scope {
    pub fn checked(self) -> tracecap_analyzer::Scope {
        if self.to.is_some_and(|to| to <= self.from.unwrap_or_default()) {
            crate::wrong_call("--to must be later than --from, and than the start of the run");
        }
        tracecap_analyzer::Scope { from: self.from, to: self.to, ranks: self.ranks.map(|ranks| ranks.0) }
    }
}

#[derive(Args)]
pub struct Tui {
    /// An archive, finished or live, or two to see side by side [default: the newest in this folder]
    #[arg(value_name = "DIR", num_args = 0..=2)]
    pub archives: Vec<PathBuf>,
    /// Draw with ASCII only, as in a locale without UTF-8
    #[arg(long)]
    pub ascii: bool,
}

#[derive(Args)]
pub struct Export {
    /// The archive [default: the newest in this folder]
    #[arg(value_name = "DIR")]
    pub archive: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub format: ExportFormat,
    /// The file, which must not exist
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    #[command(flatten)]
    pub scope: Scope,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum ExportFormat {
    #[default]
    Perfetto,
}

#[derive(Args)]
pub struct Sql {
    /// Archives, packed files, folders that hold either, or s3:// URLs [default: the newest archive in this folder]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// The query [default: a prompt, or else standard input]
    #[arg(short, long, value_name = "QUERY", allow_hyphen_values = true)]
    pub command: Option<String>,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub format: SqlFormat,
    /// Read the queries from this file
    #[arg(short, long, value_name = "FILE", conflicts_with = "command")]
    pub file: Option<PathBuf>,
    /// What a query may take before it spills to disk [default: half of what there is]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub memory: Option<u64>,
    /// Let the workers that meet in this folder do the work
    #[arg(long, value_name = "DIR")]
    pub cluster: Option<PathBuf>,
}

#[derive(Args)]
pub struct Worker {
    /// A private folder that all of the cluster's machines see. It is made if need be
    #[arg(long, value_name = "DIR")]
    pub cluster: PathBuf,
    /// The address to listen on, with or without a port; 0.0.0.0 for all
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = address)]
    pub listen: std::net::SocketAddr,
    /// What queries may take before they spill to disk [default: half of what there is]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub memory: Option<u64>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum SqlFormat {
    #[default]
    Table,
    Csv,
    Json,
    Parquet,
}
