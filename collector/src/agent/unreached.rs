//! Finds the ranks that the probe cannot reach, so that they are at least watched from outside.

use crate::launcher::Launched;
use crate::{family, untraceable};
use foldhash::HashMap;
use std::path::PathBuf;

/// A search follows another after a tenth of the run so far, or at most this.
const MAX_INTERVAL_NS: i64 = 2_000_000_000;

pub struct Unreached {
    /// Processes that are about to become a rank, until they have.
    pub expected: Vec<i32>,
    problems: HashMap<PathBuf, Option<&'static str>>,
    next_ns: i64,
}

impl Default for Unreached {
    fn default() -> Self {
        // Searches start from `run` itself, whose own symbols would take 60 ms to go through.
        let problems = std::env::current_exe().map(|own| (own, None)).into_iter().collect();
        Self { expected: Vec::new(), problems, next_ns: 0 }
    }
}

impl Unreached {
    /// Looks at `keepers`' descendants, and at the expected processes and theirs. `is_known` ends a branch.
    pub fn search(
        &mut self,
        keepers: &[i32],
        is_known: impl Fn(i32) -> bool,
        age_ns: i64,
    ) -> Vec<(i32, &'static str)> {
        let mut found = Vec::new();
        if age_ns < self.next_ns {
            return found;
        }
        self.next_ns = age_ns + (age_ns / 10).min(MAX_INTERVAL_NS);
        let expected = std::mem::take(&mut self.expected);
        for &root in keepers.iter().chain(&expected) {
            let (mut open, mut has_rank) = (vec![(root, 0)], false);
            while let Some((pid, depth)) = open.pop() {
                // A script's static helpers are no ranks.
                let problem = (!is_known(pid))
                    .then(|| self.problem(pid))
                    .flatten()
                    .filter(|_| has_begun(pid))
                    .filter(|_| depth <= 1 || Launched::of(pid).is_some());
                found.extend(problem.map(|problem| (pid, problem)));
                match is_known(pid) || problem.is_some() {
                    true => has_rank = true,
                    false => open.extend(family::children(pid).into_iter().map(|child| (child, depth + 1))),
                }
            }
            self.expected.extend(
                (!has_rank && expected.contains(&root) && family::program(root).is_some()).then_some(root),
            );
        }
        found
    }

    fn problem(&mut self, pid: i32) -> Option<&'static str> {
        *self
            .problems
            .entry(family::program(pid)?)
            .or_insert_with(|| untraceable::problem(format!("/proc/{pid}/exe").as_ref()))
    }
}

/// Halfway through an `exec`, a process already shows its new program, but no arguments and no environment yet.
fn has_begun(pid: i32) -> bool {
    procfs::process::Process::new(pid)
        .and_then(|process| process.cmdline())
        .is_ok_and(|words| !words.is_empty())
}
