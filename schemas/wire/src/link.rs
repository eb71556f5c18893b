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

/// The one byte that a client sends after connecting. A rank then hangs up, so it holds no descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Message {
    /// A new thread's ring comes with this message.
    Ring = 1,
    /// A ring needs draining.
    Wake = 2,
    /// Sent by `run`: the agent lives until this connection is shut down.
    Keep = 3,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The name of the agent's abstract socket.
    pub socket: OsString,
    /// The archive's absolute path.
    pub archive: OsString,
    /// The executable to start where no agent listens yet.
    pub program: OsString,
}

impl Settings {
    /// In hexadecimal, which passes through every launcher, option list and remote shell unchanged.
    pub fn encode(&self) -> String {
        let joined = [&self.socket, &self.archive, &self.program].map(|text| text.as_bytes()).join(&0);
        joined.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    pub fn decode(text: &str) -> Option<Self> {
        let byte = |pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
        let bytes: Vec<u8> = text.as_bytes().chunks(2).map(byte).collect::<Option<_>>()?;
        let mut texts = bytes.split(|&byte| byte == 0).map(|text| OsString::from_vec(text.into()));
        Some(Self { socket: texts.next()?, archive: texts.next()?, program: texts.next()? })
    }
}

/// Whether a program of this name takes a job's command line. Distributions add suffixes such as `.mpich`.
pub fn is_launcher(name: &str) -> bool {
    ["mpirun", "mpiexec", "orterun", "prterun", "srun"].contains(&name.split('.').next().unwrap_or(name))
}
