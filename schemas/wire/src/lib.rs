//! What the probe and the agent agree on. It has no dependencies, because it is linked into every rank.
//!
//! A [`Function`] is one exported form of a row in the [`table`] of MPI calls. The probe describes each
//! call in [`record`]s, and writes them to a [`ring`] that it hands to the agent over the [`link`].
//! Both ends come from one executable, so nothing here is part of the archive's format.

pub mod clock;
mod function;
pub mod link;
pub mod rdma;
pub mod record;
pub mod ring;
pub mod table;
pub mod transport;

pub use function::{Action, Completes, Form, Function, Members, Pattern, Row, Volume};
