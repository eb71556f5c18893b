//! What happened below MPI: the transport tables of an archive.

mod network;

pub use network::{Network, without_port};

use foldhash::HashMap;
use itertools::Itertools;
use tracecap_schemas::tables::{Code, Counter, Device, MulticastJoin, Registration, TransportEvent};
use tracecap_schemas::{Archive, Text};

pub struct Transport {
    pub network: Network,
    /// By process, then time.
    pub registrations: Vec<Registration>,
    pub joins: Vec<MulticastJoin>,
    /// Lookups and errors.
    pub events: Vec<TransportEvent>,
    pub devices: Vec<Device>,
    /// In time order, without those of interfaces.
    pub counters: Vec<Counter>,
    pub code: HashMap<i64, Code>,
}

impl Transport {
    pub fn load(archive: &Archive) -> Self {
        let events = archive
            .each::<TransportEvent>()
            .filter(|row| row.error.is_some() || !row.event.starts_with("qp-"));
        let counters = archive.each::<Counter>().filter(|row| &*row.source != "interface");
        Self {
            network: Network::load(archive),
            registrations: archive
                .each::<Registration>()
                .sorted_by_key(|row| (row.process, row.start_ns))
                .collect(),
            joins: archive.rows(),
            events: events.collect(),
            devices: archive.rows(),
            counters: counters.sorted_by_key(|row| row.time_ns).collect(),
            code: archive.each::<Code>().map(|row| (row.code, row)).collect(),
        }
    }

    /// As `MPI_Gather from solve at cg.f90:212`.
    pub fn place(&self, mpi_function: &Option<Text>, code: Option<i64>) -> String {
        let site = code.and_then(|code| self.code.get(&code)).cloned().unwrap_or_default().call_site();
        mpi_function.as_ref().map_or(site.clone(), |function| format!("{function} from {site}"))
    }

    /// How much each host's counters of one source grew, by host, device and name, where they did.
    pub fn growth(&self, source: &str, wanted: impl Fn(&str) -> bool) -> Vec<(&Counter, i64)> {
        let rows = self.counters.iter().filter(|row| &*row.source == source && wanted(&row.name));
        let series = rows
            .into_group_map_by(|row| (&row.host, &row.device, &row.name))
            .into_iter()
            .sorted_by_key(|(key, _)| *key);
        series
            .map(|(_, rows)| (rows[0], rows[rows.len() - 1].value.saturating_sub(rows[0].value)))
            .filter(|(_, grew)| *grew > 0)
            .collect()
    }
}
