//! Turns one process's transport records into rows.
//!
//! [`connections`], [`registrations`] and [`multicast`] each keep rows that change over time, in a [`ledger`].
//! [`devices`] reads the data path's counters. What is left over becomes a row of `transport_events`.

mod connections;
mod devices;
mod ledger;
mod multicast;
mod names;
mod registrations;

use super::mapping::Mapping;
use super::output::Batch;
use connections::Connections;
use devices::Devices;
use foldhash::HashMap;
use multicast::Groups;
use names::{errno_name, from_list};
use registrations::Registrations;
use tracecap_schemas::Text;
use tracecap_schemas::tables::{Process, TransportEvent};
use tracecap_wire::rdma::{ASYNC_EVENTS, CM_EVENTS, COMPLETION_STATUSES, QP_STATES, QP_TYPES};
use tracecap_wire::record;
use tracecap_wire::transport::{What, socket_address};

/// A record, with its times and addresses made portable.
pub struct Seen<'a> {
    pub what: What,
    pub record: record::Transport,
    pub text: &'a str,
    pub start_ns: i64,
    pub end_ns: i64,
    pub process: &'a Process,
    pub library: Option<Text>,
    pub mpi_function: Option<Text>,
    pub code: Option<i64>,
}

/// A row of a transport table, with the columns that they all have filled in from a [`Seen`].
macro_rules! row {
    ($row:ident from $seen:expr, $($column:ident: $value:expr),* $(,)?) => {
        $row {
            host: $seen.process.host.clone(),
            process: $seen.process.process,
            rank: $seen.process.rank,
            tid: $seen.record.tid,
            library: $seen.library.clone(),
            mpi_function: $seen.mpi_function.clone(),
            mpi_bytes: i64::try_from($seen.record.mpi_bytes).ok(),
            code: $seen.code,
            $($column: $value,)*
            ..Default::default()
        }
    };
}
use row;

impl Seen<'_> {
    fn error(&self) -> Option<Text> {
        errno_name(self.record.error)
    }

    fn device(&self) -> Option<Text> {
        Some(self.text).filter(|name| !name.is_empty()).map(Text::from)
    }

    /// For [`What::CmEvent`].
    fn cm_event(&self) -> &'static str {
        CM_EVENTS.get(self.record.value as usize).unwrap_or(&"UNKNOWN")
    }
}

#[derive(Clone)]
struct QueuePair {
    number: u64,
    device: Option<Text>,
    is_connected_type: bool,
}

#[derive(Default)]
pub struct Transport {
    connections: Connections,
    registrations: Registrations,
    groups: Groups,
    devices: Devices,
    queue_pairs: HashMap<u64, QueuePair>,
    events: Vec<TransportEvent>,
}

impl Transport {
    #[allow(clippy::needless_update, reason = "`row!` fills in what other tables leave open")]
    pub fn add(&mut self, seen: &Seen) {
        use What::*;
        let record = &seen.record;
        let pair = self.queue_pairs.get(&record.object).cloned();
        let mut event = |event: &str, device, subject: Option<String>, detail: Option<String>, error| {
            let (subject, detail) = (subject.map(Text::from), detail.map(Text::from));
            self.events.push(row!(TransportEvent from seen, event: event.into(), start_ns: seen.start_ns,
                duration_ns: seen.end_ns - seen.start_ns, device: device, subject: subject, detail: detail, error: error));
        };
        let shown = |address| socket_address(address).map(|address| address.to_string());
        let (number, device) =
            pair.as_ref().map(|pair| (pair.number.to_string(), pair.device.clone())).unzip();
        match seen.what {
            TcpListening | CmListening => {
                event(
                    "listen",
                    seen.device(),
                    shown(record.local),
                    Some(record.value.to_string()),
                    seen.error(),
                );
            }
            NameResolved => {
                event("name-lookup", None, Some(seen.text.into()), None, names::lookup_error(record.error))
            }
            GpuWaited => event("gpu-wait", None, Some(seen.text.into()), None, None),
            TcpConnecting | TcpConnected | TcpAccepted | TcpClosed => self.connections.add_tcp(seen),
            CmJoining | CmLeft => self.groups.add(seen, None),
            CmFailed if record.value == CmJoining as u64 => self.groups.add(seen, None),
            CmEvent if seen.cm_event().starts_with("MULTICAST") => self.groups.add(seen, None),
            CmEvent if ["DEVICE_REMOVAL", "ADDR_CHANGE", "UNKNOWN"].contains(&seen.cm_event()) => {
                event(
                    "cm-event",
                    seen.device(),
                    shown(record.local),
                    Some(seen.cm_event().into()),
                    seen.error(),
                );
            }
            CmDestroyed => {
                self.groups.add(seen, None);
                self.connections.add_cm(seen);
            }
            CmResolvingAddress | CmResolvingRoute | CmConnecting | CmAccepting | CmRejected
            | CmDisconnected | CmEstablished | CmFailed | CmEvent => self.connections.add_cm(seen),
            Attached | Detached | FirstSent | FirstReceived => self.groups.add(seen, device.flatten()),
            DeviceOpened => self.devices.open(seen),
            Registered | Deregistered => {
                self.devices.note_user(seen);
                self.registrations.add(seen);
            }
            QueuePairCreated => {
                let (made, kind) = (record.object != 0, from_list(&QP_TYPES, record.other.wrapping_sub(2)));
                let is_connected_type = ["RC", "UC"].contains(&kind.as_str());
                event(
                    "qp-create",
                    seen.device(),
                    made.then(|| record.value.to_string()),
                    made.then_some(kind),
                    seen.error(),
                );
                let pair = QueuePair { number: record.value, device: seen.device(), is_connected_type };
                self.queue_pairs.extend(made.then_some((record.object, pair)));
            }
            QueuePairModified => {
                event(
                    "qp-state",
                    device.flatten(),
                    number,
                    Some(from_list(&QP_STATES, record.value)),
                    seen.error(),
                );
                pair.filter(|pair| pair.is_connected_type)
                    .iter()
                    .for_each(|pair| self.connections.add_verbs(seen, pair));
            }
            QueuePairDestroyed => {
                event("qp-destroy", device.flatten(), number, None, seen.error());
                if let Some(pair) =
                    (record.error == 0).then(|| self.queue_pairs.remove(&record.object)).flatten()
                {
                    self.connections.add_verbs(seen, &pair);
                }
            }
            CompletionFailed => {
                let (number, status) = (
                    Some(record.object).filter(|&number| number != 0),
                    from_list(&COMPLETION_STATUSES, record.value),
                );
                let vendor = number.map(|_| format!("{:#x}", record.other));
                event(
                    "completion-error",
                    None,
                    number.map(|number| number.to_string()),
                    vendor,
                    Some(status.into()),
                );
            }
            AsyncEvent => {
                event("async-event", seen.device(), None, Some(from_list(&ASYNC_EVENTS, record.value)), None)
            }
        }
    }

    /// Looks at what the process does not report itself.
    pub fn tick(&mut self, process: &procfs::process::Process, now: i64) {
        self.connections.look_at_pending(process, now);
    }

    pub fn pending_rows(&self) -> usize {
        self.events.len() + self.registrations.0.changes() + self.connections.rows.changes()
    }

    /// Adds the rows that have changed. `ring` is the process's transport ring.
    pub fn flush(&mut self, ring: Option<&Mapping>, now: i64, batch: &mut Batch) {
        self.connections.rows.flush(batch);
        self.registrations.0.flush(batch);
        self.groups.rows.flush(batch);
        // A member's silence means something only while a sender is known to send.
        self.devices.flush(ring, self.groups.is_in_use().then_some(now), batch);
        batch.add(&std::mem::take(&mut self.events));
    }
}
