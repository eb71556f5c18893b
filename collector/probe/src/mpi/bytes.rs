//! How many bytes a call moves. It never looks at an argument that the standard says is ignored.

use super::arguments::int_at;
use super::library::Library;
use crate::arch::Frame;
use crate::keeping_errno;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tracecap_wire::record::{Call, NONE, SELF_ROOT};
use tracecap_wire::{Action, Function, Pattern, Volume};

/// Counts freed types, whose handles may come back with another size.
static TYPES_FREED: AtomicU64 = AtomicU64::new(1);

pub fn forget_type_sizes() {
    TYPES_FREED.fetch_add(1, Relaxed);
}

#[derive(Clone, Copy, Default)]
struct TypeSize {
    datatype: u64,
    size: u64,
    types_freed: u64,
}

#[derive(Default)]
pub struct TypeSizes([TypeSize; 32]);

impl TypeSizes {
    #[inline(always)]
    fn bytes(&mut self, library: &Library, count: i64, datatype: u64) -> Option<u64> {
        if count <= 0 {
            return Some(0);
        }
        let entry = &mut self.0[(datatype.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 59) as usize];
        let types_freed = TYPES_FREED.load(Relaxed);
        if (entry.datatype, entry.types_freed) != (datatype, types_freed) {
            *entry = TypeSize { datatype, size: ask(library, datatype)?, types_freed };
        }
        Some(entry.size.wrapping_mul(count as u64))
    }
}

#[cold]
#[inline(never)]
fn ask(library: &Library, datatype: u64) -> Option<u64> {
    keeping_errno(|| library.type_size(datatype))
}

/// One value for all peers, or an array with one for each.
#[derive(Clone, Copy)]
enum PerRank {
    Same(usize),
    Array(usize),
}

#[inline(always)]
fn per_rank(same: Option<usize>, array: Option<usize>) -> Option<PerRank> {
    same.map(PerRank::Same).or(array.map(PerRank::Array))
}

/// Whether the size depends on the communicator, which is safe to ask about only once the call has succeeded.
pub const fn needs_communicator(function: Function) -> bool {
    matches!(function.action(), Action::Collective(_, Volume::PerPeer)) || function.is_varying()
}

#[inline(always)]
pub fn of<const ID: u16>(library: &Library, sizes: &mut TypeSizes, frame: Frame, call: &Call) -> Option<u64> {
    let (abi, action) = (&library.abi, const { Function(ID).action() });
    let (counts, types) = if argument!(frame, "buf") == Some(abi.in_place) {
        let counts = per_rank(argument!(frame, "count2"), argument!(frame, "counts2"));
        (counts, per_rank(argument!(frame, "type2"), argument!(frame, "types2"))?)
    } else {
        let counts = per_rank(argument!(frame, "count"), argument!(frame, "counts"));
        (counts, per_rank(argument!(frame, "type"), argument!(frame, "types"))?)
    };
    // On an intercommunicator the root's group has no block of its own, and passes anything in its place.
    let bystander = call.peer == NONE || call.peer == SELF_ROOT && argument!(frame, "buf").is_some();
    if matches!(action, Action::Collective(Pattern::FromRoot | Pattern::ToRoot, _)) && bystander {
        return Some(0);
    }
    let large = const { Function(ID).is_large() };
    let (counts, types) = (counts.unwrap_or(PerRank::Same(1)), types);
    match action {
        Action::Collective(pattern, Volume::PerPeer) => {
            let neighbours = pattern == Pattern::Neighbours;
            let peers =
                if neighbours { library.degrees(call.comm)?.1 } else { library.peer_count(call.comm)? };
            match counts {
                PerRank::Same(_) => {
                    Some(block(library, sizes, counts, types, large, 0)?.wrapping_mul(peers as u64))
                }
                PerRank::Array(_) => {
                    (0..peers as usize).map(|peer| block(library, sizes, counts, types, large, peer)).sum()
                }
            }
        }
        _ if matches!(counts, PerRank::Array(_)) => {
            block(library, sizes, counts, types, large, library.rank(call.comm)? as usize)
        }
        _ => block(library, sizes, counts, types, large, 0),
    }
}

#[inline(always)]
fn block(
    library: &Library,
    sizes: &mut TypeSizes,
    counts: PerRank,
    types: PerRank,
    large: bool,
    rank: usize,
) -> Option<u64> {
    // SAFETY: the call succeeded, so its arrays have an entry for each rank that `of` asks about.
    let (count, datatype) = unsafe {
        let count = match counts {
            PerRank::Same(count) if large => count as i64,
            PerRank::Same(count) => (count as i32).into(),
            PerRank::Array(counts) if large => (counts as *const i64).add(rank).read(),
            PerRank::Array(counts) => int_at(counts, rank).into(),
        };
        match types {
            PerRank::Same(datatype) => (count, library.abi.handle(datatype)),
            PerRank::Array(types) => (count, library.abi.handle_at(types, rank)),
        }
    };
    sizes.bytes(library, count, datatype)
}
