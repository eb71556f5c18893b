//! The RDMA devices that a process has opened, and their counts of posts and completions.

use super::Seen;
use crate::agent::mapping::Mapping;
use crate::agent::output::Batch;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use tracecap_schemas::identity;
use tracecap_schemas::tables::{Counter, Device};

/// By the index of its counters: each row, and whether the journal has it as it is.
#[derive(Default)]
pub struct Devices(BTreeMap<usize, (Device, bool)>);

impl Devices {
    pub fn open(&mut self, seen: &Seen) {
        let (name, limits) = seen.text.split_once('\0').unwrap_or((seen.text, ""));
        let limits = limits.split(' ').filter_map(|limit| limit.split_once('='));
        let row = Device {
            host: seen.process.host.clone(),
            process: seen.process.process,
            rank: seen.process.rank,
            opening: identity((seen.process.process, name)),
            device: name.into(),
            limits: limits.map(|(name, value)| (name.into(), value.into())).collect(),
            library: seen.library.clone(),
            ..Device::default()
        };
        self.0.entry(seen.record.object as usize).or_insert((row, false));
    }

    /// Libraries open every device to look at it, and register memory with the one that they use.
    pub fn note_user(&mut self, seen: &Seen) {
        let user = seen.library.as_ref().filter(|library| !library.starts_with("librdmacm"));
        for (row, is_written) in
            self.0.values_mut().filter(|(row, _)| *row.device == *seen.text && user.is_some())
        {
            *is_written &= row.library.as_ref() == user;
            row.library = user.cloned();
        }
    }

    /// `sent_at` asks for a row of `counters` where more has been sent.
    pub fn flush(&mut self, ring: Option<&Mapping>, sent_at: Option<i64>, batch: &mut Batch) {
        for (&index, (row, is_written)) in &mut self.0 {
            if let Some(counters) = ring.and_then(|ring| ring.header().devices.get(index)) {
                let counts = [&counters.sends, &counters.receives, &counters.completions]
                    .map(|count| count.load(Relaxed) as i64);
                let counts = counts.map(|count| Some(count).filter(|_| counts != [0; 3]));
                if let Some((time_ns, value)) = sent_at.zip(counts[0]).filter(|_| counts[0] != row.sends) {
                    let (host, device, process) =
                        (row.host.clone(), Some(row.device.clone()), Some(row.process));
                    batch.add(&[Counter {
                        host,
                        time_ns,
                        source: "verbs".into(),
                        device,
                        process,
                        name: "sends".into(),
                        value,
                    }]);
                }
                *is_written &= counts == [row.sends, row.receives, row.completions];
                [row.sends, row.receives, row.completions] = counts;
            }
            if !std::mem::replace(is_written, true) {
                batch.add(std::slice::from_ref(row));
            }
        }
    }
}
