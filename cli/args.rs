//! The command line.

use clap::builder::BoolishValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;
use tracecap_collector::agent::{SERVE_COMMAND, START_COMMAND};
use tracecap_collector::launch::RELAUNCH_COMMAND;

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
    /// Show what changed between runs, and what that cost
    #[command(before_help = "Example: tracecap compare good-run bad-run")]
    Compare(Compare),
    /// Query one archive, many, or a folder of them
    #[command(before_help = "Example: tracecap sql -c 'SELECT function, count(*) FROM mpi_calls GROUP BY 1'")]
    Sql(Sql),
    /// Show what can be captured on this host as this user, and the fix for the rest
    #[command(before_help = "Example: srun tracecap doctor")]
    Doctor,
    #[command(name = START_COMMAND, hide = true)]
    StartAgent { socket: String, archive: PathBuf },
    #[command(name = RELAUNCH_COMMAND, hide = true)]
    Relaunch { launcher: PathBuf, words: Vec<OsString> },
    #[command(name = SERVE_COMMAND, hide = true)]
    Agent { archive: PathBuf },
}

#[derive(Args)]
pub struct Run {
    /// The archive's folder, which must not exist [default: tracecap-<job id or start time>]
    #[arg(short, long, value_name = "DIR", env = "TRACECAP_OUTPUT")]
    pub output: Option<PathBuf>,
    /// Only write the archive
    #[arg(long, env = "TRACECAP_NO_REPORT", value_parser = BoolishValueParser::new())]
    pub no_report: bool,
    /// A launcher line, a script that holds one, or a plain program
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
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

#[derive(Clone)]
pub struct Ranks(pub Vec<RangeInclusive<i32>>);

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum ReportFormat {
    #[default]
    Text,
    Json,
}

#[derive(Args)]
pub struct Sql {
    /// Archives, or folders that hold them [default: the newest archive in this folder]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// The query [default: a prompt, or else standard input]
    #[arg(short, long, value_name = "QUERY", allow_hyphen_values = true)]
    pub command: Option<String>,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub format: SqlFormat,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum SqlFormat {
    #[default]
    Table,
    Csv,
    Json,
    Parquet,
}

/// A bare number is seconds. `M` is minutes too: nobody traces for months.
fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_lowercase();
    // The library refuses fractions that do not come out in whole nanoseconds.
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let unit = humantime::parse_duration(&format!("1{}", if unit.is_empty() { "s" } else { unit }));
    let parsed = match (number.trim().parse::<f64>(), unit) {
        (Ok(number), Ok(unit)) => Duration::try_from_secs_f64(number * unit.as_secs_f64()).ok(),
        _ => humantime::parse_duration(&text).ok(),
    };
    parsed.ok_or_else(|| "expected a time such as 500ms, 90s or 1.5m".into())
}

fn ranks(text: &str) -> Result<Ranks, &'static str> {
    let ranges = tracecap_schemas::ranges::parse(text).filter(|ranges| !ranges.is_empty());
    ranges.map(Ranks).ok_or("expected ranks such as 3 or 0-7,12")
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim().parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("expected a percentage from 0 to 100")
}

#[cfg(test)]
mod tests {
    #[test]
    fn times_are_read_as_people_type_them() {
        for text in ["90", "90s", "1.5m", "1.5M", " 1m 30s ", "90000ms", "1.5 min", "90.0000000001s"] {
            assert_eq!(super::duration(text).map(|time| time.as_secs_f64()), Ok(90.0), "{text}");
        }
        for text in ["", "-1", "soon", "nan", "1e99"] {
            assert!(super::duration(text).is_err(), "{text}");
        }
    }
}
