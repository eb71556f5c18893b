//! The real executable on real MPI libraries and applications.

#[path = "../support/mod.rs"]
mod support;

#[path = "../support/scoreboard.rs"]
mod scoreboard;

mod accuracy;
mod applications;
mod calls;
mod cases;
mod diagnosis;
mod errors;
mod guest;
mod hangs;
mod harmless;
mod hosts;
mod limits;
mod look_alikes;
mod manual;
mod packing;
mod rdma;
mod running;
mod sockets;
mod sql;
mod untraced;
