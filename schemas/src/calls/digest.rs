//! What is kept of calls for which there is no room: the longest as they are, and the totals of the rest.

use super::{Caller, CallsWriter, Lone, Outcome, Shape, read_windows};
use crate::Text;
use anyhow::Result;
use foldhash::HashMap;
use itertools::Itertools;
use std::cmp::Reverse;
use std::path::{Path, PathBuf};

/// A shorter call is no stall.
const LONG_NS: i64 = 1_000_000;

#[derive(Default)]
struct Total {
    start_ns: i64,
    duration_ns: i64,
    calls: i64,
    bytes: Option<i64>,
}

#[derive(Default)]
pub struct Digest {
    /// Functions and call sites, numbered.
    names: Vec<Text>,
    numbers: HashMap<Text, usize>,
    totals: HashMap<(Caller, usize, usize), Total>,
    /// Each with its duration and its function's number.
    long: Vec<(i64, usize, Lone)>,
}

impl Digest {
    fn number(&mut self, name: &str) -> usize {
        *self.numbers.entry(name.into()).or_insert_with_key(|name| {
            self.names.push(name.clone());
            self.names.len() - 1
        })
    }

    /// Takes in a file of calls, and keeps at most `most_long` calls whole.
    pub fn add(&mut self, file: &Path, rank_of: impl Fn(i64) -> Option<i32>, most_long: usize) -> Result<()> {
        for window in read_windows(file)? {
            let window = window?;
            let functions = window.functions().map(|name| self.number(name)).collect_vec();
            let sites = window.call_sites().map(|name| self.number(name)).collect_vec();
            for row in 0..window.rows() {
                let (call, (process, tid)) = (window.call(row), window.thread(row));
                let caller = Caller { rank: rank_of(process), process, tid };
                let (function, site) = (functions[call.function], sites[call.call_site]);
                let duration_ns = call.end_ns - call.start_ns;
                if duration_ns >= LONG_NS && !call.outcome.is_many() {
                    let super::Call { outcome, peer, tag, bytes, communicator, start_ns, .. } = call;
                    let name = self.names[function].clone();
                    let shape = Shape {
                        function: name,
                        site: site as i64,
                        outcome,
                        peer,
                        tag,
                        bytes,
                        communicator,
                        request: None,
                    };
                    self.long.push((
                        duration_ns,
                        function,
                        Lone { caller, shape, start_ns, parts: Vec::new() },
                    ));
                } else {
                    self.sum(
                        (caller, function, site),
                        Total {
                            start_ns: call.start_ns,
                            duration_ns,
                            calls: call.calls.into(),
                            bytes: call.bytes,
                        },
                    );
                }
            }
            self.long.sort_by_key(|(duration_ns, ..)| Reverse(*duration_ns));
            for (duration_ns, function, call) in self.long.split_off(most_long.min(self.long.len())) {
                let total = Total { start_ns: call.start_ns, duration_ns, calls: 1, bytes: call.shape.bytes };
                self.sum((call.caller, function, call.shape.site as usize), total);
            }
        }
        Ok(())
    }

    fn sum(&mut self, key: (Caller, usize, usize), more: Total) {
        let total = self.totals.entry(key).or_insert(Total { start_ns: more.start_ns, ..Total::default() });
        total.start_ns = total.start_ns.min(more.start_ns);
        total.duration_ns += more.duration_ns;
        total.calls += more.calls;
        total.bytes = total.bytes.into_iter().chain(more.bytes).reduce(i64::saturating_add);
    }

    pub fn write(&self, path: PathBuf, host: &str) -> Result<()> {
        let mut rows = self.long.iter().map(|(ns, _, call)| (call.clone(), *ns, 1)).collect_vec();
        for (&(caller, function, site), total) in &self.totals {
            // A row counts up to 32 bits. The first has the time and the bytes.
            for counted in (0..total.calls).step_by(i32::MAX as usize) {
                let (function, bytes) = (self.names[function].clone(), total.bytes.filter(|_| counted == 0));
                let shape = Shape {
                    function,
                    site: site as i64,
                    outcome: Outcome::Summed,
                    bytes,
                    ..Shape::default()
                };
                let row = Lone { caller, shape, start_ns: total.start_ns, parts: Vec::new() };
                rows.push((
                    row,
                    if counted == 0 { total.duration_ns } else { 0 },
                    (total.calls - counted).min(i32::MAX.into()),
                ));
            }
        }
        rows.sort_by_key(|(row, ..)| row.start_ns);
        let mut blocks =
            rows.iter().map(|(row, ns, calls)| row.block(row.start_ns + ns, *calls as u32)).collect_vec();
        let mut writer = CallsWriter::new(path)?;
        writer.write(host, &mut blocks, |site| self.names[site as usize].clone())?;
        writer.finish()
    }
}
