//! Places in the job's code, and samples of where its threads were.

use crate::Text;

table! {
    /// Call sites and sampled instructions, named before the run ended.
    "code": Code keyed by code {
        /// Identifies the place, equally on all hosts.
        code: i64,
        /// The function, where the module has symbols.
        function: Option<Text>,
        /// The source file, where it has debug information.
        file: Option<Text>,
        /// The line in that file.
        line: Option<i32>,
        /// The executable or library; null for Python code.
        module: Option<Text>,
        /// The offset in that file.
        offset: Option<i64>,
        /// The module's build id, in hexadecimal.
        build_id: Option<Text>,
    }
}

/// Libraries whose time is better charged to the function that called them.
const RUNTIMES: &[&str] = &[
    "[vdso]",
    "ld-",
    "libc.so",
    "libc-",
    "libm.so",
    "libm-",
    "libmvec",
    "libpthread",
    "librt",
    "libgcc_s",
    "libstdc++",
    "libc++",
    "libgfortran",
    "libquadmath",
    "libifcore",
    "libimf",
    "libsvml",
    "libintlc",
    "libgomp",
    "libomp",
    "libiomp",
    "libmpi",
    "libopen-pal",
    "libtracecap",
];

/// Whether a module is a part of the C, Fortran or MPI runtime.
pub fn is_runtime(module: &str) -> bool {
    RUNTIMES.iter().any(|runtime| base_name(module).starts_with(runtime))
}

/// Whether a module is the library that a GPU's vendor ships with its driver.
pub fn is_gpu_driver(module: &str) -> bool {
    ["libcuda.so", "libhsa-runtime64.so"].iter().any(|driver| base_name(module).starts_with(driver))
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl Code {
    /// As `solve at cg.f90:212`, or `solve at libcg.so+0x1f2c` without debug information.
    pub fn call_site(&self) -> String {
        let place = match (&self.file, self.line, &self.module) {
            (Some(file), Some(line), _) => format!("{}:{line}", base_name(file)),
            (.., Some(module)) => format!("{}+{:#x}", base_name(module), self.offset.unwrap_or(0)),
            _ => "an unknown place".into(),
        };
        self.function.as_ref().map_or_else(|| place.clone(), |function| format!("{function} at {place}"))
    }

    /// The function, or else the module in brackets.
    pub fn function_or_module(&self) -> Text {
        let module = || base_name(self.module.as_deref().unwrap_or("unknown")).trim_matches(['[', ']']);
        self.function.clone().unwrap_or_else(|| format!("[{}]", module()).into())
    }
}

table! {
    /// Where each thread was running, at a low rate, inside MPI calls and between them.
    "samples": Sample {
        /// The host's name.
        host: Text,
        /// The process.
        process: i64,
        /// Its world rank.
        rank: Option<i32>,
        /// The thread's id.
        tid: i32,
        /// When the sample was taken.
        time_ns: i64,
        /// The CPU time that it stands for.
        period_ns: i64,
        /// The function. Time in the C, Fortran or MPI runtime counts for the function that called it.
        function: Option<Text>,
        /// The instruction in that function, as a row of `code`.
        code: i64,
    }
}

table! {
    /// Call stacks of the threads of a process that had finished no MPI call for a while.
    "stacks": Stack {
        /// The host's name.
        host: Text,
        /// The process.
        process: i64,
        /// Its world rank.
        rank: Option<i32>,
        /// The thread's id.
        tid: i32,
        /// When it was taken.
        time_ns: i64,
        /// `R` (running), `S` (sleeping), `D` (uninterruptible) or `T` (stopped).
        state: Text,
        /// The CPU that the thread was last on.
        cpu: Option<i32>,
        /// The kernel function that it waited in.
        wait_channel: Option<Text>,
        /// Rows of `code`, innermost first.
        frames: Vec<i64>,
        /// Why there are none.
        unread: Option<Text>,
    }
}
