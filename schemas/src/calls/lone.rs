//! Rows of `mpi_calls` that are no part of a thread's stream.

use super::{Block, Part, Shape};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Caller {
    pub rank: Option<i32>,
    pub process: i64,
    pub tid: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lone {
    pub caller: Caller,
    pub shape: Shape,
    pub start_ns: i64,
    pub parts: Vec<Part>,
}

impl Lone {
    pub fn block(&self, end_ns: i64, calls: u32) -> Block {
        let (mut block, numbers): (_, Vec<_>) = (Block::default(), (0..self.parts.len() as u32).collect());
        block.add_shape(self.shape.clone());
        self.parts.iter().for_each(|part| block.add_part(*part));
        let count = if self.shape.outcome.is_many() { calls } else { numbers.len() as u32 };
        block.push(0, self.start_ns, end_ns, count, &numbers);
        block.take(self.caller.process, self.caller.rank, self.caller.tid)
    }
}

/// Follows each batch in a journal of calls. The last one is all that is known of a host that is killed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Moment {
    pub now_ns: i64,
    pub agent_cpu_ns: i64,
    /// None where they are those of the moment before.
    pub in_flight: Option<Vec<Lone>>,
}

impl Moment {
    pub const BLOCK: &str = "moment";
}
