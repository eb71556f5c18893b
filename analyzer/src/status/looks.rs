//! What the stacks that were taken of each process show.

use crate::job::{Job, ProcessId};
use crate::words::{self, numbered};
use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tracecap_schemas::tables::{Code, Sample, Stack, is_runtime};
use tracecap_schemas::{Archive, Text};

/// So many equal looks in a row say that a rank stays where it is.
const STEADY_LOOKS: usize = 8;

/// A line of the tree that all stacks merge into, outermost frames first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StackLine {
    /// How many forks lie above it.
    pub depth: usize,
    pub frame: String,
    /// On the first line after a fork: whose stacks go on here.
    pub ranks: Option<String>,
}

/// The last look at a thread.
#[derive(Clone, Default)]
pub struct Look {
    pub at: i64,
    pub state: Text,
    pub cpu: Option<i32>,
    pub wait_channel: Option<Text>,
    /// The MPI function that it was in, and the program's own innermost function with its line.
    pub mpi_function: Option<Text>,
    pub function: Option<Text>,
    pub place: Option<Text>,
    /// Since when, and in how many looks, it has been in that call or outside any.
    pub since: i64,
    looks: usize,
    /// The module and offset of `place`.
    address: (Option<Text>, Option<i64>),
    /// Outermost first, and down to the MPI function.
    frames: Vec<String>,
    unread: Option<Text>,
}

impl Look {
    fn new(job: &Job, process: ProcessId, row: Stack) -> Self {
        let frames = row.frames.iter().rev().filter_map(|code| job.transport.code.get(code));
        let is_ours =
            |code: &&Code| code.module.as_ref().is_some_and(|module| module.contains("/libtracecap-"));
        let frames = frames.filter(|code| !is_ours(code)).collect_vec();
        let mpi_name = |code: &Code| {
            let name = code.function.as_deref()?.to_lowercase();
            let name = name
                .strip_prefix('p')
                .unwrap_or(&name)
                .strip_prefix("mpi_")?
                .trim_end_matches('_')
                .trim_end_matches("_f08ts")
                .trim_end_matches("_f08");
            Some(format!("MPI_{}", words::capitalised(name))).filter(|_| {
                code.module.as_deref().is_some_and(is_runtime) || job[process].untraceable.is_some()
            })
        };
        let (entry, mpi_function) =
            frames.iter().enumerate().find_map(|(index, code)| Some((index, mpi_name(code)?))).unzip();
        let above = &frames[..entry.unwrap_or(frames.len())];
        let own = above.iter().rev().find(|code| {
            !code.module.as_deref().is_some_and(is_runtime) && code.function.as_deref() != Some("_start")
        });
        let is_start = |code: &&&Code| {
            code.module.as_deref().is_some_and(is_runtime)
                || code
                    .function
                    .as_deref()
                    .is_some_and(|name| name == "_start" || name.starts_with("__libc_start"))
        };
        let first = above.iter().position(|code| !is_start(&code)).unwrap_or(0);
        let name = |code: &&Code| {
            if code.line.is_some() { code.call_site() } else { code.function_or_module().to_string() }
        };
        let at = job.time(process, row.time_ns);
        Self {
            frames: above[first..].iter().map(name).chain(mpi_function.clone()).dedup().collect(),
            function: own.map(|code| code.function_or_module()),
            place: own.map(|code| code.call_site().into()),
            mpi_function: mpi_function.map(Into::into),
            address: own.map(|code| (code.module.clone(), code.offset)).unwrap_or_default(),
            at,
            since: at,
            looks: usize::from(row.unread.is_none()),
            state: row.state,
            cpu: row.cpu,
            wait_channel: row.wait_channel,
            unread: row.unread,
        }
    }

    pub fn is_steady(&self) -> bool {
        self.looks >= STEADY_LOOKS
    }

    pub fn state_in_words(&self) -> String {
        let channel = self.wait_channel.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
        match &*self.state {
            "R" => "running".into(),
            "S" => format!("asleep{channel}"),
            "T" | "t" => "stopped".into(),
            _ => format!("blocked{channel}"),
        }
    }
}

/// By process, then thread id.
#[derive(Default)]
pub struct Looks(HashMap<ProcessId, HashMap<i32, Look>>, HashMap<ProcessId, i32>);

impl Looks {
    /// `since` says from when a process has been where it is. Earlier looks show something else.
    pub fn load(archive: &Archive, job: &Job, since: impl Fn(ProcessId) -> Option<i64>) -> Self {
        let mut looks = Self::default();
        for row in archive.each::<Stack>() {
            let Some(process) = job
                .id(row.process)
                .filter(|&id| since(id).is_some_and(|since| job.time(id, row.time_ns) >= since))
            else {
                continue;
            };
            let (threads, tid) = (looks.0.entry(process).or_default(), row.tid);
            let mut look = Look::new(job, process, row);
            match threads.get(&tid) {
                // A thread that is caught between two states gives no stack, and has not moved for that.
                Some(before) if look.unread.is_some() && before.unread.is_none() => {
                    look = Look { at: look.at, ..before.clone() }
                }
                Some(before)
                    if before.mpi_function == look.mpi_function
                        && (look.mpi_function.is_none() || before.place == look.place) =>
                {
                    (look.since, look.looks) = (before.since, before.looks + look.looks)
                }
                _ => {}
            }
            threads.insert(tid, look);
            looks.1.insert(process, job[process].pid);
        }
        // Samples come far more often than looks, and one elsewhere in the caller's code says that a call has returned.
        let is_watched = job.processes.iter().any(|row| row.untraceable.is_some());
        for sample in is_watched.then(|| archive.each::<Sample>()).into_iter().flatten() {
            let Some((process, code)) = job.id(sample.process).zip(job.transport.code.get(&sample.code))
            else {
                continue;
            };
            let look = looks.0.get_mut(&process).and_then(|threads| threads.get_mut(&sample.tid));
            if let Some(look) = look
                .filter(|look| look.mpi_function.is_some() && job.time(process, sample.time_ns) >= look.since)
                && look.address.0 == code.module
                && look.address.1 != code.offset
            {
                look.looks = 0;
            }
        }
        looks
    }

    pub fn of(&self, process: ProcessId, tid: i32) -> Option<&Look> {
        self.0.get(&process)?.get(&tid)
    }

    pub fn main(&self, process: ProcessId) -> Option<&Look> {
        self.of(process, *self.1.get(&process)?)
    }

    /// As `running on CPUs 0-7`.
    pub fn kernel(&self, processes: &[ProcessId]) -> Option<String> {
        let states = processes
            .iter()
            .filter_map(|&process| self.main(process))
            .into_group_map_by(|look| look.state_in_words());
        let described = states.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)).map(|(state, looks)| {
            format!("{state} on {}", numbered("CPU", looks.iter().filter_map(|look| look.cpu)))
        });
        Some(described.collect_vec().join(", ")).filter(|text| !text.is_empty())
    }

    pub fn merged(&self, job: &Job, processes: &[ProcessId]) -> Vec<StackLine> {
        let mut stacks = Vec::new();
        for (&process, threads) in processes.iter().filter_map(|process| self.0.get_key_value(process)) {
            let last = threads.values().map(|look| look.at).max();
            let current = threads.iter().filter(|(_, look)| Some(look.at) == last && !look.frames.is_empty());
            stacks.extend(current.map(|(&tid, look)| (tid != job[process].pid, &look.frames[..], process)));
        }
        stacks.sort();
        let mut lines = Vec::new();
        add_branches(
            job,
            &stacks.into_iter().map(|(_, frames, process)| (frames, process)).collect_vec(),
            0,
            &mut lines,
        );
        lines
    }

    /// What can be said where every rank was in MPI at every look, and no call was traced.
    pub fn remark(&self, job: &Job, processes: &[ProcessId]) -> Option<String> {
        let call = |&process: &ProcessId| {
            self.main(process)
                .filter(|look| look.is_steady() && job[process].untraceable.is_some())?
                .mpi_function
                .clone()
        };
        let calls =
            processes.iter().map(call).collect::<Option<Vec<_>>>().filter(|calls| !calls.is_empty())?;
        Some(format!(
            "Every rank was in the same call ({}) at every look. A deadlock looks like this, and so does a job that mostly communicates; under `tracecap run` the two are told apart.",
            calls.iter().unique().join(", ")
        ))
    }

    pub fn gaps(&self, job: &Job, processes: &[ProcessId]) -> Vec<String> {
        let unread = processes
            .iter()
            .filter_map(|&process| Some((self.main(process)?.unread.clone()?, process)))
            .into_group_map();
        unread
            .into_iter()
            .sorted()
            .map(|(why, processes)| format!("the stacks of {}: {why}", crate::causes::whom(job, &processes)))
            .collect()
    }
}

fn add_branches(job: &Job, stacks: &[(&[String], ProcessId)], depth: usize, lines: &mut Vec<StackLine>) {
    for branch in stacks.chunk_by(|a, b| a.0.first() == b.0.first()).filter(|branch| !branch[0].0.is_empty())
    {
        let shared = (0..branch[0].0.len())
            .take_while(|&index| branch.iter().map(|stack| stack.0.get(index)).all_equal())
            .count();
        let ranks = job.list(&branch.iter().map(|stack| stack.1).collect_vec());
        lines.extend(branch[0].0[..shared].iter().enumerate().map(|(index, frame)| StackLine {
            depth,
            frame: frame.clone(),
            ranks: (index == 0).then(|| ranks.clone()),
        }));
        add_branches(
            job,
            &branch.iter().map(|(frames, process)| (&frames[shared..], *process)).collect_vec(),
            depth + 1,
            lines,
        );
    }
}
