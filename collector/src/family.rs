//! Processes and their descendants.

use crate::agent::scheduler::task::threads_of;
use std::path::PathBuf;

pub fn children(pid: i32) -> Vec<i32> {
    let lists = threads_of(pid)
        .into_iter()
        .filter_map(|tid| crate::read_trimmed(format!("/proc/{pid}/task/{tid}/children")));
    lists.flat_map(|list| list.split_whitespace().flat_map(str::parse).collect::<Vec<_>>()).collect()
}

/// A process and all below it, parents first.
pub fn tree(pid: i32) -> Vec<i32> {
    [pid].into_iter().chain(children(pid).into_iter().flat_map(tree)).collect()
}

/// None once it has ended, and for another user's.
pub fn program(pid: i32) -> Option<PathBuf> {
    std::fs::read_link(format!("/proc/{pid}/exe")).ok()
}
