//! The host's counters over time: RDMA ports, network interfaces and TCP.
//!
//! Some adapters ask their firmware for each value, so a thread of its own reads them.

use super::clock::Clock;
use crate::read_trimmed;
use foldhash::HashMap;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;
use tracecap_schemas::Text;
use tracecap_schemas::tables::Counter;

const PERIOD: Duration = Duration::from_secs(2);
/// Reading takes at most one part in this many of a CPU.
const DUTY: u32 = 1000;
/// How long the agent waits for the last reading.
const PATIENCE: Duration = Duration::from_secs(1);

const TCP_COUNTERS: [&str; 7] = [
    "RetransSegs",
    "OutSegs",
    "AttemptFails",
    "ListenOverflows",
    "ListenDrops",
    "TCPSynRetrans",
    "TCPTimeouts",
];

/// Source, device and name.
type Key = (&'static str, Option<Text>, Text);

pub struct Counters {
    stop: Option<Sender<()>>,
    rows: Receiver<Vec<Counter>>,
}

impl Counters {
    /// `starter` is closed after the first reading.
    pub fn start(host: Text, clock: Clock, mut starter: Option<OwnedFd>) -> std::io::Result<Self> {
        let ((stop, stopped), (send, rows)) = (channel(), channel());
        std::thread::Builder::new().spawn(move || {
            let (mut last, mut is_last) = (HashMap::default(), false);
            loop {
                let time_ns = clock.now_ns();
                let changed = read().filter(|(key, value)| last.insert(key.clone(), *value) != Some(*value));
                let row = |((source, device, name), value): (Key, _)| Counter {
                    host: host.clone(),
                    time_ns,
                    source: source.into(),
                    device,
                    process: None,
                    name,
                    value,
                };
                if send.send(changed.map(row).collect()).is_err() || is_last {
                    return;
                }
                drop(starter.take());
                let pause = PERIOD
                    .max(DUTY * Duration::from_nanos((clock.now_ns() - time_ns) as u64))
                    .min(30 * PERIOD);
                is_last = stopped.recv_timeout(pause) != Err(RecvTimeoutError::Timeout);
            }
        })?;
        Ok(Self { stop: Some(stop), rows })
    }

    pub fn take(&self) -> Vec<Counter> {
        self.rows.try_iter().flatten().collect()
    }

    /// Reads them a last time.
    pub fn finish(&mut self) -> Vec<Counter> {
        self.stop = None;
        std::iter::from_fn(|| self.rows.recv_timeout(PATIENCE).ok()).flatten().collect()
    }
}

fn read() -> impl Iterator<Item = (Key, i64)> {
    rdma_ports().chain(interfaces()).chain(["/proc/net/snmp", "/proc/net/netstat"].into_iter().flat_map(tcp))
}

fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = (String, std::path::PathBuf)> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
}

fn rdma_ports() -> impl Iterator<Item = (Key, i64)> {
    let ports = entries("/sys/class/infiniband").flat_map(|(device, path)| {
        entries(path.join("ports")).map(move |(port, path)| (Text::from(format!("{device}/{port}")), path))
    });
    ports.flat_map(|(port, path)| {
        let files = ["state", "phys_state", "rate"].map(|name| (name.to_owned(), path.join(name)));
        let files =
            files.into_iter().chain(entries(path.join("counters"))).chain(entries(path.join("hw_counters")));
        // As `4: ACTIVE`, `100 Gb/sec` or a plain number.
        let number = |text: String| text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
        files.filter_map(move |(name, file)| {
            Some((("rdma", Some(port.clone()), name.into()), number(read_trimmed(file)?)?))
        })
    })
}

fn interfaces() -> impl Iterator<Item = (Key, i64)> {
    procfs::net::dev_status().into_iter().flatten().flat_map(|(interface, status)| {
        let values = [
            ("rx_bytes", status.recv_bytes),
            ("rx_errors", status.recv_errs),
            ("rx_dropped", status.recv_drop),
            ("tx_bytes", status.sent_bytes),
            ("tx_errors", status.sent_errs),
            ("tx_dropped", status.sent_drop),
        ];
        values
            .map(|(name, value)| (("interface", Some(interface.as_str().into()), name.into()), value as i64))
    })
}

/// The file has a line of names and then a line of values for each protocol.
fn tcp(file: &str) -> Vec<(Key, i64)> {
    let text = read_trimmed(file).unwrap_or_default();
    let lines: Vec<_> = text.lines().filter(|line| line.starts_with("Tcp")).collect();
    let pairs =
        lines.as_chunks().0.iter().flat_map(|[names, values]| names.split(' ').zip(values.split(' ')));
    let wanted = pairs.filter(|(name, _)| TCP_COUNTERS.contains(name));
    wanted.filter_map(|(name, value)| Some((("tcp", None, name.into()), value.parse().ok()?))).collect()
}
