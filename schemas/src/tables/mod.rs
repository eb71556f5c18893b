//! Every table but `mpi_calls`, and the lists of them all.

mod code;
mod derived;
mod mpi;
mod scheduler;
mod setup;
mod transport;

pub use {code::*, derived::*, mpi::*, scheduler::*, setup::*, transport::*};

use crate::calls::MPI_CALLS;
use crate::convert::{Converter, converter};
use crate::{Row, Table};

/// The tables that an agent's main journal holds. A new captured table is one entry here.
pub(crate) const JOURNALED: &[Converter] = &[
    converter::<Host>(),
    converter::<Process>(),
    converter::<Communicator>(),
    converter::<Neighbours>(),
    converter::<Code>(),
    converter::<Sample>(),
    converter::<Stack>(),
    converter::<OffCpu>(),
    converter::<Migration>(),
    converter::<Connection>(),
    converter::<Registration>(),
    converter::<MulticastJoin>(),
    converter::<TransportEvent>(),
    converter::<Device>(),
    converter::<Counter>(),
];

/// The tables that are stored in an archive.
pub fn captured() -> impl Iterator<Item = &'static Table> {
    [Run::TABLE, MPI_CALLS].into_iter().chain(JOURNALED.iter().map(|converter| converter.table))
}

/// The tables that the analyzer works out.
pub const DERIVED: &[&Table] = &[
    Message::TABLE,
    Collective::TABLE,
    Stall::TABLE,
    Finding::TABLE,
    ConnectionPeer::TABLE,
    ClockPiece::TABLE,
];
