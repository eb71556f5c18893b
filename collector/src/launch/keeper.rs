//! `run`'s hold on its host's agent.

use crate::{agent, host_name, is_readable_within, link};
use anyhow::{Context, Result};
use rustix::net::{RecvFlags, Shutdown, recv, shutdown};
use rustix::process::{Pid, Signal, kill_process};
use std::os::fd::OwnedFd;
use std::process::Child;
use std::time::Duration;
use tracecap_wire::link::{Message, Settings};

/// How long to wait for the agent to convert its journals. Readers convert what it leaves.
const PATIENCE: Duration = Duration::from_secs(60);

/// The agent stays for as long as the connection does.
pub struct Keeper {
    connection: OwnedFd,
    /// Where this `run` has the whole job, and so the agent is to end with it.
    agent: Option<Child>,
}

impl Keeper {
    pub fn start(settings: &Settings, has_whole_job: bool) -> Result<Self> {
        let agent = agent::start(settings)?.filter(|_| has_whole_job);
        let connection =
            link::connect(&settings.socket.to_string_lossy()).context("cannot reach the agent")?;
        link::send(&connection, Message::Keep).context("cannot reach the agent")?;
        Ok(Self { connection, agent })
    }

    /// Waits until the agent hangs up, and returns what went wrong with it.
    pub fn release(mut self) -> Option<String> {
        if let Some(agent) = &self.agent {
            let _ = kill_process(Pid::from_child(agent), Signal::CONT);
            let _ = link::send(&self.connection, Message::Done);
        }
        let _ = shutdown(&self.connection, Shutdown::Write);
        let has_answered = is_readable_within(PATIENCE, &self.connection);
        let mut text = [0; 1024];
        // Where the agent left a message of ours unread, the first try only says so.
        let length = (0..2)
            .find_map(|_| recv(&self.connection, &mut text, RecvFlags::DONTWAIT).ok())
            .map_or(0, |(length, _)| length);
        let problem = match self.agent.as_mut().filter(|_| has_answered).and_then(|agent| agent.wait().ok()) {
            _ if length > 0 => Some(String::from_utf8_lossy(&text[..length]).into()),
            status => status.filter(|status| !status.success()).map(|status| status.to_string()),
        };
        self.abandon();
        problem.map(|problem| format!("the agent on {} ended early ({problem})", host_name()))
    }

    pub fn abandon(self) {
        let _ = self.agent.map(|mut agent| agent.kill());
    }
}
