//! Tells the agent who is in the world and in each new communicator.

use super::abi::library_version;
use super::library::Library;
use crate::keeping_errno;
use crate::writer::Writer;
use std::sync::atomic::Ordering::Relaxed;
use tracecap_wire::Members;
use tracecap_wire::record::{Communicator, Ranks, World};

#[cold]
pub fn describe_world(writer: &mut Writer, library: Option<&Library>) {
    keeping_errno(|| {
        let world = library.and_then(|library| {
            library.active.store(true, Relaxed);
            let (world_handle, self_handle) = (library.abi.world, library.abi.comm_self);
            let (rank, size) = (library.rank(world_handle)?, library.size(world_handle)?);
            Some(World { known: 1, rank, size, world_handle, self_handle, ..Default::default() })
        });
        writer.push_with_text(&world.unwrap_or_default(), library_version().as_bytes());
    });
}

#[cold]
pub fn describe(
    writer: &mut Writer,
    library: &Library,
    handle: u64,
    parent: u64,
    members: Members,
    time: u64,
) {
    // Without `MPI_Init`, as with sessions, there is no world to translate ranks to.
    if handle == library.abi.comm_null || !library.active.load(Relaxed) {
        return;
    }
    keeping_errno(|| {
        if members != Members::SameAsParent {
            let local = library.world_ranks(handle, false)?;
            let (list, others) = match library.is_inter(handle) {
                true => (Ranks::REMOTE, library.world_ranks(handle, true)?),
                false => (Ranks::SOURCES, library.sources(handle).unwrap_or_default()),
            };
            write_ranks(writer, Ranks::LOCAL, &local);
            write_ranks(writer, list, &others);
        }
        let parent = if members == Members::Joined { 0 } else { parent };
        Some(writer.push(&Communicator { handle, parent, time, ..Default::default() }))
    });
}

fn write_ranks(writer: &mut Writer, list: u16, mut ranks: &[i32]) {
    while let Some(&first) = ranks.first() {
        let stride = ranks.get(1).map_or(0, |second| second - first);
        let count = 1 + ranks.windows(2).take_while(|pair| pair[1] - pair[0] == stride).count();
        writer.push(&Ranks { list, first, stride, count: count as u32, ..Default::default() });
        ranks = &ranks[count..];
    }
}
