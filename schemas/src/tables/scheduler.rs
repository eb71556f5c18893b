//! What the kernel's scheduler did with the job's threads.

use crate::Text;

table! {
    /// Spells that a thread spent off the CPU. Spells of under 20 µs are summed into rows of their own.
    "off_cpu": OffCpu {
        /// The host's name.
        host: Text,
        /// The process.
        process: i64,
        /// Its world rank.
        rank: Option<i32>,
        /// The thread's id.
        tid: i32,
        /// When it left the CPU. Without perf events, the spell is put at the end of the call or gap that held it.
        start_ns: i64,
        /// How long it was away.
        duration_ns: i64,
        /// `preempted` (ready to run, also just after waking), `blocked` (not ready), `migrating` (on its way to another CPU) or `throttled` (by a cgroup).
        reason: Text,
        /// The CPU that it left.
        cpu: Option<i32>,
        /// How many spells the row sums.
        switches: i32,
        /// For `blocked`: the state last seen within a second, `S` (sleeping), `D` (uninterruptible) or `T` (stopped).
        state: Option<Text>,
        /// For `blocked`: the kernel function that it then waited in.
        wait_channel: Option<Text>,
        /// For `blocked` on storage: the system call that it then was in.
        system_call: Option<Text>,
        /// What that does: `data`, `metadata` or `lock`. `fault` is a page fault, outside any system call.
        operation: Option<Text>,
        /// The CPU time that such calls took in the kernel, as this spell's share of the thread's recent system time.
        kernel_ns: Option<i64>,
        /// The call's file.
        file: Option<Text>,
        /// The type of that file's file system.
        file_system: Option<Text>,
        /// For `preempted`: the name of the task that had the CPU, where one was seen. For `throttled`: the cgroup. For `blocked`: `tracecap`, where the thread waited for room in its buffer, or the GPU driver that it was last seen asleep in.
        taken_by: Option<Text>,
        /// That task's process id.
        taken_by_pid: Option<i32>,
        /// Its user.
        taken_by_user: Option<Text>,
        /// Its row in `processes`, where it is one of the job's own.
        taken_by_process: Option<i64>,
    }
}

impl OffCpu {
    pub const PREEMPTED: &str = "preempted";
    pub const BLOCKED: &str = "blocked";
    pub const MIGRATING: &str = "migrating";
    pub const THROTTLED: &str = "throttled";
    pub const DATA: &str = "data";
    pub const METADATA: &str = "metadata";
    pub const LOCK: &str = "lock";
    pub const FAULT: &str = "fault";
    /// What `taken_by` calls the agent.
    pub const COLLECTOR: &str = "tracecap";

    pub fn end_ns(&self) -> i64 {
        self.start_ns.saturating_add(self.duration_ns)
    }
}

table! {
    /// Moves of a thread from one CPU to another. Without perf events, quick moves there and back are missed.
    "migrations": Migration {
        /// The host's name.
        host: Text,
        /// The process.
        process: i64,
        /// Its world rank.
        rank: Option<i32>,
        /// The thread's id.
        tid: i32,
        /// When it was first seen on the new CPU.
        time_ns: i64,
        /// The CPU that it left.
        from_cpu: i32,
        /// The CPU that it went to.
        to_cpu: i32,
    }
}
