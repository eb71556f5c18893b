//! What the end-to-end tests and the benchmarks share: a [`Lab`] to run the real executable in, and each [`Mpi`].
#![allow(dead_code, reason = "each test program uses a part")]

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;
use tracecap_schemas::Archive;

const NOBODY: u32 = 65534;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mpi {
    OpenMpi,
    Mpich,
}

pub const MPIS: [Mpi; 2] = [Mpi::OpenMpi, Mpi::Mpich];

impl Mpi {
    pub fn tool(self, name: &str) -> String {
        format!("{name}.{}", if self == Self::OpenMpi { "openmpi" } else { "mpich" })
    }

    /// A launcher line, to be split at spaces.
    pub fn run(self, ranks: usize, program: &str) -> String {
        format!("{} -np {ranks} {program}", self.tool("mpirun"))
    }
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

#[track_caller]
pub fn outcome(command: &mut Command) -> Output {
    command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}; `scripts/set-up tests` installs it"))
}

/// The output of a command that must succeed.
#[track_caller]
pub fn succeed(command: &mut Command) -> Output {
    let output = outcome(command);
    assert!(
        output.status.success(),
        "{:?}: {}\n{}{}",
        command.get_args().collect::<Vec<_>>(),
        output.status,
        text(&output.stdout),
        text(&output.stderr)
    );
    output
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn wall_s(report: &Value) -> f64 {
    report["run"]["wall_s"].as_f64().unwrap()
}

pub fn signal(pid: i64, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

#[track_caller]
pub fn assert_says(said: impl AsRef<[u8]>, phrases: &[&str]) {
    let said = text(said.as_ref());
    let unwrapped = said.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(phrases.iter().all(|phrase| unwrapped.contains(phrase)), "not all of {phrases:?} in:\n{said}");
}

/// A program of one of the environments that `scripts/set-up` makes.
pub fn from_conda(environment: &str, tool: &str) -> String {
    in_repository("target").join(environment).join("bin").join(tool).display().to_string()
}

/// A folder with the executable in it. Only one exists at a time, as jobs would take each other's CPUs.
pub struct Lab {
    folder: TempDir,
    as_nobody: bool,
    _turn: File,
}

impl Lab {
    /// Its commands run as an ordinary user.
    pub fn new() -> Self {
        let mut lab = Self::as_caller();
        lab.as_nobody = rustix::process::geteuid().is_root();
        std::os::unix::fs::chown(lab.path(""), lab.as_nobody.then_some(NOBODY), None).unwrap();
        lab
    }

    /// For commands that need root, or the repository's files.
    pub fn as_caller() -> Self {
        let turn = File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join("lab.lock")).unwrap();
        turn.lock().unwrap();
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o755)).unwrap();
        let (built, here) = (env!("CARGO_BIN_EXE_tracecap"), folder.path().join("tracecap"));
        fs::hard_link(built, &here).or_else(|_| fs::copy(built, &here).map(drop)).unwrap();
        Self { folder, as_nobody: false, _turn: turn }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn take_in(&self, file: &str) {
        fs::copy(in_repository(file), self.path(Path::new(file).file_name().unwrap().to_str().unwrap()))
            .unwrap();
    }

    /// Builds a file of the repository as `./NAME`, with a compiler and its flags.
    #[track_caller]
    pub fn build_with(&self, compiler: &str, source: &str) -> String {
        let program = format!("./{}", Path::new(source).file_stem().unwrap().display());
        let (compiler, flags) = compiler.split_at(compiler.find(" -").unwrap_or(compiler.len()));
        let mut command = Command::new("env");
        command.args(compiler.split(' ').skip_while(|word| *word == "env"));
        command.current_dir(self.path("")).args(["-O1", "-g", "-o", &program]).arg(in_repository(source));
        succeed(command.args(flags.split_whitespace()));
        program
    }

    #[track_caller]
    pub fn build(&self, mpi: Mpi, source: &str) -> String {
        let text = fs::read_to_string(in_repository(source)).unwrap();
        let libraries = text.split_once("Link with ").and_then(|(_, rest)| rest.split('.').next());
        self.build_with(format!("{} {}", mpi.tool("mpicc"), libraries.unwrap_or_default()).trim(), source)
    }

    /// Builds `verbscost` on a stand-in for libibverbs. `flags` give that its name.
    pub fn build_on_fake_verbs(&self, flags: &str) -> String {
        let library =
            self.build_with(&format!("cc -O2 -shared -fPIC {flags}"), "tests/programs/fake_verbs.c");
        let name = flags.split([',', ' ']).find(|word| word.starts_with("lib")).unwrap();
        fs::rename(self.path(&library), self.path(name)).unwrap();
        self.build_with(&format!("cc -O2 -Wl,-rpath,$ORIGIN {name}"), "tests/programs/verbscost.c")
    }

    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let path = format!("{}:/usr/bin:/bin:/usr/sbin:/sbin", self.folder.path().display());
        let mut command = Command::new(program);
        command
            .current_dir(self.path(""))
            .stdin(Stdio::null())
            .env_clear()
            .env("PATH", path)
            .env("HOME", self.path(""));
        for name in [
            "OMPI_ALLOW_RUN_AS_ROOT",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM",
            "OMPI_MCA_rmaps_base_oversubscribe",
            "OMP_NUM_THREADS",
        ] {
            command.env(name, "1");
        }
        if self.as_nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// A command line, split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = self.program(words.next().unwrap());
        command.args(words);
        command
    }

    /// Traces a command line into a new archive `run`.
    #[track_caller]
    pub fn trace(&self, line: &str) -> Output {
        self.clear();
        succeed(&mut self.command(&format!("tracecap run -o run -- {line}")))
    }

    /// Starts a command line whose output is kept.
    pub fn start(&self, line: &str) -> Child {
        self.clear();
        self.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// The processes that have its folder as their home, which all that its commands started do.
    pub fn processes(&self) -> Vec<i64> {
        let home = format!("HOME={}", self.path("").display());
        let pids = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let is_ours = |pid: &i64| {
            fs::read(format!("/proc/{pid}/environ"))
                .is_ok_and(|all| all.split(|&byte| byte == 0).any(|one| one == home.as_bytes()))
        };
        pids.filter(is_ours).collect()
    }

    pub fn clear(&self) {
        ["ready", "go", "count.0", "count.1"].iter().for_each(|name| drop(fs::remove_file(self.path(name))));
        let _ = fs::remove_dir_all(self.path("run"));
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_slice(&succeed(&mut self.command(line)).stdout).unwrap()
    }

    #[track_caller]
    pub fn report(&self) -> Value {
        self.json("tracecap report run --format json")
    }

    #[track_caller]
    pub fn sql(&self, query: &str) -> Vec<Value> {
        serde_json::from_slice(&succeed(self.command("tracecap sql run --format json -c").arg(query)).stdout)
            .unwrap()
    }

    /// The one value that a query returns.
    #[track_caller]
    pub fn number(&self, query: &str) -> i64 {
        let rows = self.sql(query);
        let value = rows.first().and_then(|row| row.as_object()?.values().next()?.as_i64());
        value.unwrap_or_else(|| panic!("{query} gave {rows:?}"))
    }

    /// The id of the first host's agent, once that has named itself.
    #[track_caller]
    pub fn agent(&self) -> i64 {
        let named = || Some(Archive::open(&self.path("run")).ok()?.hosts().first()?.agent_pid.into());
        wait_until("the agent has named itself", || named().is_some());
        named().unwrap()
    }

    /// Runs a script, which must succeed, beside a Slurm on the two test hosts.
    pub fn under_slurm(&self, script: &str) -> Output {
        let mut bed = self.program(in_repository("tests/beds/two-hosts"));
        succeed(
            bed.args(["--", "timeout", "120"])
                .arg(in_repository("tests/beds/slurm"))
                .args(["sh", "-ec", script]),
        )
    }

    /// On a busy machine the kernel may drop context switches, which this leaves out.
    pub fn lost_calls(&self) -> i64 {
        self.number("SELECT sum(lost_calls) FROM processes")
    }

    /// Asserts that the job finished, with nothing lost and every message and collective matched.
    #[track_caller]
    pub fn assert_whole(&self) -> Value {
        let report = self.report();
        let run = &report["run"];
        assert_eq!(
            (&run["state"], &Value::from(self.lost_calls()), &run["unmatched_messages"]),
            (&"finished".into(), &0.into(), &0.into()),
            "{report:#}"
        );
        assert_eq!(self.number("SELECT count(*) FROM collectives WHERE ranks <> size"), 0);
        assert_eq!(
            self.number("SELECT count(*) FROM messages WHERE recv_ns IS NULL OR recv_ns < send_ns"),
            0
        );
        report
    }
}

/// A test that fails must not leave its hung job to spoil the next.
impl Drop for Lab {
    fn drop(&mut self) {
        self.processes()
            .into_iter()
            .filter_map(|pid| Pid::from_raw(pid as i32))
            .for_each(|pid| _ = kill_process(pid, Signal::KILL));
    }
}
