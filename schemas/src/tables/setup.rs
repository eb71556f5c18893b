//! What ran, where, and how it was set up.

use crate::{Pairs, Text};

table! {
    /// The traced command.
    "runs": Run {
        /// The command line after `--`.
        command: Text,
        /// The host where `tracecap run` ran.
        host: Text,
        /// The user who ran it.
        user: Text,
        /// Its working directory.
        directory: Text,
        /// When the command started.
        start_ns: i64,
        /// When it ended; null while it runs, or if `tracecap run` was killed.
        end_ns: Option<i64>,
        /// Its exit status, or 128 plus the signal that ended it.
        exit_status: Option<i32>,
        /// The signal that was sent to end it, or `hang` where `--on-hang kill` did.
        stopped_by: Option<Text>,
        /// When that was.
        stopped_ns: Option<i64>,
        /// When `--duration` ends the capture.
        capture_end_ns: Option<i64>,
        /// What went wrong with the capture.
        trouble: Vec<Text>,
        /// Why the probe cannot load into the command, where that is known.
        untraceable: Option<Text>,
        /// The Slurm job that it ran in.
        slurm_job: Option<Text>,
        /// That job's time limit in seconds.
        time_limit_s: Option<i64>,
        /// When that limit is reached.
        deadline_ns: Option<i64>,
        /// The environment modules that were loaded.
        modules: Vec<Text>,
        /// The release that wrote the archive.
        tracecap_version: Text,
    }
}

impl Run {
    pub const HANG: &str = "hang";
}

table! {
    /// One row for each agent, which is one for each host and launch at most.
    "hosts": Host keyed by part {
        /// The host's name.
        host: Text,
        /// The name that this agent's files start with.
        part: Text,
        /// The kernel's release.
        kernel: Text,
        /// The CPU's model name.
        cpu_model: Text,
        /// The CPUs that the job may use, as a list such as `0-7`.
        cpus: Text,
        /// Physical memory.
        memory_bytes: i64,
        /// Kernel settings that bear on speed or on capture.
        settings: Pairs,
        /// Why perf events were refused, so that `/proc` stood in and no functions were sampled.
        perf_refused: Option<Text>,
        /// When the agent started.
        start_ns: i64,
        /// When it last wrote.
        end_ns: i64,
        /// Whether it ended in good order.
        finished: bool,
        /// From when it left out samples, short spells and at last transport events, to stay within `--max-size`.
        thinned_ns: Option<i64>,
        /// The agent's process id.
        agent_pid: i32,
        /// Tells this boot and process namespace from all others.
        pid_space: Text,
        /// CPU time that the agent used while the job ran.
        agent_cpu_ns: i64,
        /// The files that it wrote, relative to the archive.
        files: Vec<Text>,
    }
}

table! {
    /// One row for each traced process.
    "processes": Process keyed by process {
        /// The host's name.
        host: Text,
        /// Identifies the process within the archive.
        process: i64,
        /// Its rank in `MPI_COMM_WORLD`; null without MPI.
        rank: Option<i32>,
        /// The size of that world.
        world_size: Option<i32>,
        /// Tells apart the launches of a script that has several.
        launch: Text,
        /// What started it: `openmpi`, `hydra`, `slurm` or `pmi`.
        launcher: Option<Text>,
        /// How many ranks that said it starts.
        launcher_size: Option<i32>,
        /// Why its calls were not seen, where it was only watched from outside.
        untraceable: Option<Text>,
        /// The Slurm step that it ran in, as `88123.0`.
        slurm_step: Option<Text>,
        /// Its process id.
        pid: i32,
        /// Its command line.
        command: Text,
        /// What its MPI library calls itself.
        mpi_library: Option<Text>,
        /// False where that library's ABI is unknown, and calls were only timed.
        mpi_known: bool,
        /// The CPUs that it was bound to after `MPI_Init`.
        cpu_binding: Text,
        /// The most threads that it was seen to have.
        threads: i32,
        /// Its shared libraries: each path, and the version in its file name.
        libraries: Pairs,
        /// The types of the file systems under its working directory, `/tmp` and `/dev/shm`.
        mounts: Pairs,
        /// The files behind MPI's shared memory that are on a disk or a network, each with its file system.
        stored_segments: Pairs,
        /// Its soft resource limits.
        limits: Pairs,
        /// Its environment variables that configure MPI, transports, threads and the launcher.
        settings: Pairs,
        /// When it was first seen: as a rank started, or at its first traced call.
        start_ns: i64,
        /// When it returned from `MPI_Init`.
        initialised_ns: Option<i64>,
        /// When it ended; null if that was not seen.
        end_ns: Option<i64>,
        /// Whether it ended by itself, and had finalized MPI if it had initialised it.
        clean_exit: bool,
        /// Whether it was still there when the capture ended.
        outlived: bool,
        /// Its exit status, where it ended uncleanly and that was seen.
        exit_status: Option<i32>,
        /// The signal that ended it, such as `SIGSEGV`.
        signal: Option<Text>,
        /// What had run out when it ended uncleanly: `memory`, `/dev/shm` or `descriptors`.
        exhausted: Option<Text>,
        /// Its peak resident memory.
        peak_memory_bytes: Option<i64>,
        /// Calls and transport events that were dropped because the agent fell behind.
        lost_calls: i64,
        /// When the first call was dropped. Its calls from then on are not matched.
        first_lost_ns: Option<i64>,
        /// Context switches and samples that the kernel dropped.
        lost_scheduler_events: i64,
        /// The most time that one of its threads waited for the agent.
        waited_for_agent_ns: i64,
    }
}

impl Process {
    pub const MEMORY: &str = "memory";
    pub const SHARED_MEMORY: &str = "/dev/shm";
    pub const DESCRIPTORS: &str = "descriptors";
}
