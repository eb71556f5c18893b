//! The real executable on real MPI libraries and applications.

#[path = "../support/mod.rs"]
mod support;

#[path = "../support/generated.rs"]
mod generated;
#[path = "../support/real_programs.rs"]
mod real_programs;
#[path = "../support/scoreboard.rs"]
mod scoreboard;
#[path = "../support/terminal.rs"]
mod terminal;

mod accuracy;
mod applications;
mod calls;
mod cases;
mod diagnosis;
mod errors;
mod format;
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
mod site;
mod sockets;
mod sql;
mod tui;
mod untraced;
mod viewers;
#[cfg(feature = "distributed")]
mod workers;
