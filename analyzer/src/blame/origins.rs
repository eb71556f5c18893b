//! Where waiting comes from: a cause in one process, and all that has been charged to it.

use crate::job::ProcessId;
use crate::scope::Focus;
use crate::sites::SiteId;
use foldhash::HashMap;
use std::collections::BTreeSet;
use tracecap_schemas::Text;
use tracecap_schemas::tables::OffCpu;

pub type OriginId = u32;
/// An index into the sampled functions.
pub type FunctionId = u32;

/// An origin's effect is kept for so many equal parts of the run.
pub const BUCKETS: usize = 100;

pub struct Origin {
    pub process: ProcessId,
    pub cause: usize,
    /// What tells it from the process's other origins of that cause, such as a task's name.
    pub detail: Option<Text>,
    /// How long, and how often, it held up its own process.
    pub own_ns: f64,
    pub times: i64,
    /// The part of that before `MPI_Init` had returned.
    pub start_up_ns: f64,
    /// The longest queue that it had to search.
    pub most: u32,
    /// Its longest spell off the CPU, and the CPUs of them all.
    pub longest: Option<OffCpu>,
    pub cpus: BTreeSet<i32>,
    /// The waiting that it caused: in all, and by where the others waited.
    pub wait_ns: f64,
    pub wait_sites: HashMap<SiteId, f64>,
    /// Sampled time on the late side of its waits, less that on the early side.
    pub functions: HashMap<FunctionId, f64>,
    /// The same for time asleep.
    pub asleep_ns: f64,
    pub own_timeline: [f32; BUCKETS],
    pub wait_timeline: [f32; BUCKETS],
}

/// Adds `ns`, spread evenly from `from` to `to`, to a timeline.
pub fn spread(timeline: &mut [f32; BUCKETS], focus: &Focus, from: i64, to: i64, ns: f64) {
    let place = |time: i64| {
        ((time - focus.span.start) as f64 / focus.length() * BUCKETS as f64).clamp(0.0, BUCKETS as f64 - 1e-6)
    };
    let (from, to) = (place(from), place(to));
    if from as usize >= to as usize {
        return timeline[from as usize] += ns as f32;
    }
    for (bucket, total) in timeline.iter_mut().enumerate().take(to as usize + 1).skip(from as usize) {
        *total += (ns * (to.min(bucket as f64 + 1.0) - from.max(bucket as f64)) / (to - from)) as f32;
    }
}

#[derive(Default)]
pub struct Origins {
    pub all: Vec<Origin>,
    ids: HashMap<(ProcessId, usize, Option<Text>), OriginId>,
    of_process: HashMap<(ProcessId, usize), Vec<OriginId>>,
}

impl Origins {
    /// The origin of a cause that has held a process longest so far.
    pub fn worst(&self, process: ProcessId, cause: usize) -> Option<OriginId> {
        self.of_process
            .get(&(process, cause))?
            .iter()
            .copied()
            .max_by(|&a, &b| self[a].own_ns.total_cmp(&self[b].own_ns))
    }

    pub fn id(&mut self, process: ProcessId, cause: usize, detail: Option<Text>) -> OriginId {
        *self.ids.entry((process, cause, detail)).or_insert_with_key(|(.., detail)| {
            self.all.push(Origin {
                process,
                cause,
                detail: detail.clone(),
                own_ns: 0.0,
                times: 0,
                start_up_ns: 0.0,
                most: 0,
                longest: None,
                cpus: BTreeSet::new(),
                wait_ns: 0.0,
                wait_sites: HashMap::default(),
                functions: HashMap::default(),
                asleep_ns: 0.0,
                own_timeline: [0.0; BUCKETS],
                wait_timeline: [0.0; BUCKETS],
            });
            let id = self.all.len() as OriginId - 1;
            self.of_process.entry((process, cause)).or_default().push(id);
            id
        })
    }
}

impl Origin {
    pub fn add_own(&mut self, focus: &Focus, from: i64, to: i64) {
        let ns = focus.overlap(from, to);
        self.own_ns += ns;
        spread(&mut self.own_timeline, focus, from, to, ns);
    }
}

impl std::ops::Index<OriginId> for Origins {
    type Output = Origin;

    fn index(&self, id: OriginId) -> &Origin {
        &self.all[id as usize]
    }
}

impl std::ops::IndexMut<OriginId> for Origins {
    fn index_mut(&mut self, id: OriginId) -> &mut Origin {
        &mut self.all[id as usize]
    }
}
