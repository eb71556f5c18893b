//! How a traced process finds its host's agent.

/// The variable that turns the probe on. It holds the name of the agent's abstract socket.
pub const SOCKET_VARIABLE: &str = "TRACECAP_AGENT_SOCKET";
/// The variable that holds the archive's absolute path.
pub const ARCHIVE_VARIABLE: &str = "TRACECAP_AGENT_ARCHIVE";
/// The variable that holds the executable to start where no agent listens yet.
pub const PROGRAM_VARIABLE: &str = "TRACECAP_AGENT_PROGRAM";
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
