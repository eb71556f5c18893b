//! How a traced process finds its host's agent.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// The variable that turns the probe on. It holds the [`Settings`].
pub const SETTINGS_VARIABLE: &str = "TRACECAP_AGENT";
/// The subcommand that adds tracecap to a launcher's options and becomes that launcher, and the variable in which
/// it leaves its process id.
pub const RELAUNCH_COMMAND: &str = "relaunch";
pub const RELAUNCHED_VARIABLE: &str = "TRACECAP_RELAUNCHED";
/// The subcommand that starts an agent and returns once one listens.
pub const START_COMMAND: &str = "start-agent";

/// The byte that a client sends after connecting. A rank then hangs up, so it holds no descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Message {
    /// A new thread's ring comes with this message.
    Ring = 1,
    /// A ring needs draining.
    Wake = 2,
    /// Sent by `run`: the agent lives until this connection is shut down.
    Keep = 3,
    /// The sender is about to become a program that the probe may not reach.
    Watch = 4,
    /// Sent by `run` when its whole job is over: what is still there is no part of it.
    Done = 5,
    /// The sender's child has failed. Its id and wait status follow.
    Reaped = 6,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The name of the agent's abstract socket.
    pub socket: OsString,
    /// The archive's absolute path.
    pub archive: OsString,
    /// The executable to start where no agent listens yet.
    pub program: OsString,
    /// The most that all hosts together may write.
    pub max_bytes: u64,
    /// When capture ends, on the wall clock.
    pub until_ns: i64,
    /// How often an agent tells `run` that its ranks move.
    pub beat_ns: i64,
}

impl Settings {
    /// In hexadecimal, which passes through every launcher, option list and remote shell unchanged.
    pub fn encode(&self) -> String {
        let numbers = format!("{}\0{}\0{}", self.max_bytes, self.until_ns, self.beat_ns).into();
        let joined =
            [&self.socket, &self.archive, &self.program, &numbers].map(|text| text.as_bytes()).join(&0);
        joined.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    pub fn decode(text: &str) -> Option<Self> {
        let byte = |pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
        let bytes: Vec<u8> = text.as_bytes().chunks(2).map(byte).collect::<Option<_>>()?;
        let mut texts = bytes.split(|&byte| byte == 0).map(|text| OsString::from_vec(text.into()));
        let (socket, archive, program) = (texts.next()?, texts.next()?, texts.next()?);
        let mut number = || texts.next()?.to_str()?.parse::<i64>().ok();
        Some(Self {
            socket,
            archive,
            program,
            max_bytes: number()? as u64,
            until_ns: number()?,
            beat_ns: number()?,
        })
    }

    pub fn is_over(&self) -> bool {
        std::time::UNIX_EPOCH.elapsed().is_ok_and(|now| now.as_nanos() as i64 >= self.until_ns)
    }
}

/// Whether a program of this name takes a job's command line. Distributions add suffixes such as `.mpich`.
pub fn is_launcher(name: &str) -> bool {
    ["mpirun", "mpiexec", "orterun", "prterun", "srun"].contains(&name.split('.').next().unwrap_or(name))
}

pub fn is_container_runtime(name: &str) -> bool {
    ["apptainer", "singularity"].contains(&name)
}

/// How the probe's file is named in `LD_PRELOAD`, behind its folder. The loader fills in each program's platform, so
/// that a 32-bit one finds a library of its own kind.
pub const PROBE_FOR_ANY_PLATFORM: &str = "/$PLATFORM/libtracecap-";
/// The same in a form that a remote shell leaves alone. It serves only 64-bit programs.
pub const PROBE_FOR_THIS_PLATFORM: &str = "//libtracecap-";
