//! `tracecap run`: makes the archive, starts the job under the probe, and waits for both.
//!
//! Nothing here may keep the job from running. So whatever touches the archive has a time limit, and whatever reads
//! it does so in a [`helper`] process.

mod batch;
mod container;
mod destination;
mod hang;
mod helper;
mod keeper;
pub(crate) mod probe;
mod remote;
mod signals;

pub use destination::group_id;
pub use helper::{REPORT_COMMAND, STATUS_COMMAND, Standstill, report};
pub use remote::relaunch;
pub(crate) use signals::JOB_SIGNALS;
pub use signals::{exit_like, is_ignored};
pub use tracecap_wire::link::RELAUNCH_COMMAND;

use crate::launcher::Launched;
use crate::{agent, complain, host_name, patiently, secrets, untraceable, wall_clock_ns};
use anyhow::{Context, Result, anyhow, bail};
use keeper::Keeper;
use rustix::process::{Resource, getrlimit};
use std::ffi::{OsStr, OsString};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tracecap_schemas::archive::{layout, run_file};
use tracecap_schemas::files::write_rows;
use tracecap_schemas::tables::Run;
use tracecap_wire::link::Settings;

/// How long the archive's file system may take before the job starts, and after it has ended.
const START_PATIENCE: Duration = Duration::from_secs(20);
const END_PATIENCE: Duration = Duration::from_secs(10);
/// How long to wait for other hosts' agents while none of them finishes.
const REMOTE_PATIENCE: Duration = Duration::from_secs(2);
/// The probe's smallest buffer counts as a file of about this size.
const LEAST_FILE_BYTES: u64 = 32 << 10;
/// As from `timeout`, for a job that we ended and that claims success all the same.
const ENDED_BY_US: i32 = 124;

#[derive(Clone)]
pub struct Options {
    pub output: Option<PathBuf>,
    pub duration: Option<Duration>,
    pub max_bytes: u64,
    pub hang_after: Duration,
    pub kills_on_hang: bool,
    /// The group that may read the archive.
    pub group: Option<u32>,
}

pub struct Finished {
    /// None where there is nothing to report on.
    pub archive: Option<PathBuf>,
    pub status: ExitStatus,
}

/// The run's row, for all who have something to add.
#[derive(Clone)]
struct Record {
    archive: PathBuf,
    run: Arc<Mutex<Run>>,
}

impl Record {
    fn change(&self, change: impl FnOnce(&mut Run)) {
        change(&mut self.run.lock().expect("no holder panics"));
    }

    /// None where the file system does not answer.
    fn save(&self, limit: Duration) -> Option<Result<()>> {
        static SAVING: Mutex<()> = Mutex::new(());
        let (file, run) = (run_file(&self.archive), self.run.clone());
        patiently(limit, move || {
            // One at a time, lest an older row land last.
            let _turn = SAVING.lock();
            let row = run.lock().expect("no holder panics").clone();
            write_rows(file, [row]).map(drop)
        })
    }

    /// Notes the first order to end the job, and saves the status while the ranks are still there.
    fn stop(&self, by: &str, saves_status: bool) {
        let mut is_first = false;
        self.change(|run| {
            is_first = run.stopped_by.is_none();
            run.stopped_by.get_or_insert_with(|| by.into());
            run.stopped_ns.get_or_insert_with(wall_clock_ns);
        });
        if is_first && self.save(helper::AT_ONCE).is_some() && saves_status {
            helper::save_status(&self.archive);
        }
    }
}

struct Prepared {
    record: Record,
    forwarded: remote::Forwarded,
    /// None in the ranks that only become the command.
    keeper: Option<Keeper>,
}

/// Runs `command` traced. Under a launcher, every rank but the first becomes the command and never returns.
pub fn run(command: &[OsString], options: &Options) -> Result<Finished> {
    let (program, arguments) = command.split_first().context("no command was given")?;
    check_runnable(program)?;
    signals::survive_file_limit()?;
    let (mut job, cannot_run) = (Command::new(program), || format!("cannot run {}", program.display()));
    job.args(arguments);
    let (words, wishes) = (command.to_vec(), options.clone());
    let prepared = patiently(START_PATIENCE, move || prepare(&words, &wishes));
    let Prepared { record, forwarded, keeper } =
        match prepared.unwrap_or_else(|| Err(anyhow!("the file system does not answer"))) {
            Ok(prepared) => prepared,
            Err(error) if error.is::<destination::Refused>() => return Err(error),
            Err(error) => {
                complain(&error.context("the job runs untraced"));
                return Err(job.exec()).with_context(cannot_run);
            }
        };
    forwarded.apply(&mut job);
    let Some(keeper) = keeper else { return Err(job.exec()).with_context(cannot_run) };

    batch::describe(&record);
    record.change(|run| run.start_ns = wall_clock_ns());
    let watchdog = hang::Watchdog::new(&record, options);
    let status = signals::run_forwarding(
        &mut job,
        |pid| watchdog.start(pid),
        |signal| record.stop(&crate::signal_name(signal), signal == libc::SIGTERM),
    );
    let was_killed = watchdog.finish();
    let status = match status {
        Ok(status) if was_killed && status.success() => ExitStatus::from_raw(ENDED_BY_US << 8),
        Ok(status) => status,
        Err(error) => {
            // The job never started, so the folder holds nothing of the user's.
            keeper.release();
            let _ = std::fs::remove_dir_all(&record.archive);
            return Err(error).with_context(cannot_run);
        }
    };
    record.change(|run| {
        (run.end_ns, run.exit_status) =
            (Some(wall_clock_ns()), status.code().or(status.signal().map(|signal| 128 + signal)))
    });
    let archive = conclude(record, keeper, command).inspect_err(|error| complain(error)).ok();
    Ok(Finished { archive, status })
}

fn prepare(command: &[OsString], options: &Options) -> Result<Prepared> {
    let launched = Launched::of(std::process::id() as i32);
    let file_limit = getrlimit(Resource::Fsize).current.filter(|&bytes| bytes < LEAST_FILE_BYTES);
    anyhow::ensure!(file_limit.is_none(), "`ulimit -f` allows no file as large as the probe's buffers");
    let probe = probe::unpack()?;
    let (archive, run_id) = destination::create(options, launched.as_ref())?;
    let start_ns = wall_clock_ns();
    let after = |time: Duration| start_ns.saturating_add(time.as_nanos().try_into().unwrap_or(i64::MAX));
    let settings = Settings {
        socket: format!("tracecap-{}-{run_id}", rustix::process::geteuid().as_raw()).into(),
        archive: std::path::absolute(&archive)?.into(),
        program: std::env::current_exe()?.into(),
        max_bytes: options.max_bytes.min(i64::MAX as u64),
        until_ns: options.duration.map_or(i64::MAX, after),
        beat_ns: hang::beat(options).as_nanos() as i64,
    };
    let run = Run {
        command: secrets::command_line(command).into(),
        host: host_name().into(),
        user: agent::scheduler::user_name(rustix::process::geteuid().as_raw()),
        directory: std::env::current_dir().unwrap_or_default().to_string_lossy().into(),
        start_ns,
        capture_end_ns: options.duration.map(after),
        tracecap_version: env!("CARGO_PKG_VERSION").into(),
        ..Run::default()
    };
    let keep = || {
        write_rows(run_file(&archive), [run.clone()])?;
        Keeper::start(&settings, launched.is_none())
    };
    let keeper = match &launched {
        Some(launched) if launched.rank != 0 => {
            untraceable::explain(command).map(|_| agent::expect_me(&settings)).transpose()?;
            None
        }
        Some(_) => Some(keep()?),
        None => Some(keep().inspect_err(|_| drop(std::fs::remove_dir_all(&archive)))?),
    };
    let forwarded = remote::Forwarded { probe, settings: settings.encode() };
    Ok(Prepared { record: Record { archive, run: Arc::new(run.into()) }, forwarded, keeper })
}

/// Lets the agents finish, and completes the run's row.
fn conclude(record: Record, keeper: Keeper, command: &[OsString]) -> Result<PathBuf> {
    let (archive, shown) = (record.archive.clone(), record.archive.display());
    let Some(saved) = record.save(END_PATIENCE) else {
        keeper.abandon();
        bail!("{shown} does not answer, so the trace ends where its file system stopped");
    };
    let trouble = keeper.release();
    anyhow::ensure!(
        archive.join(layout::MARKER).exists(),
        "{shown} was deleted while the job ran, so there is no trace"
    );
    wait_for_other_agents(&archive);
    let _ = std::fs::remove_file(layout::progress(&archive));
    let untraceable = (!layout::has_processes(&archive)).then(|| untraceable::explain(command)).flatten();
    if saved.is_err() || trouble.is_some() || untraceable.is_some() {
        trouble.iter().for_each(|trouble| complain(trouble));
        record.change(|run| {
            (run.trouble, run.untraceable) =
                (trouble.into_iter().map(Into::into).collect(), untraceable.map(Into::into))
        });
        record.save(END_PATIENCE).into_iter().filter_map(Result::err).for_each(|error| complain(&error));
    }
    Ok(archive)
}

fn check_runnable(program: &OsStr) -> Result<()> {
    let (path, shown) = (Path::new(program), program.display());
    match which::which(program) {
        Ok(_) => Ok(()),
        Err(_) if path.components().count() > 1 && path.exists() => {
            bail!("cannot run {shown}: it is not an executable file")
        }
        Err(_) if path.is_file() => {
            bail!("cannot run {shown}: command not found in PATH; for the file here, write ./{shown}")
        }
        Err(_) => bail!("cannot run {shown}: command not found; check its name and your PATH"),
    }
}

fn wait_for_other_agents(archive: &Path) {
    let (mut left, mut since) = (usize::MAX, Instant::now());
    while since.elapsed() < REMOTE_PATIENCE {
        match layout::unconverted(archive).len() {
            0 => return,
            count if count < left => (left, since) = (count, Instant::now()),
            _ => std::thread::sleep(Duration::from_millis(20)),
        }
    }
}
