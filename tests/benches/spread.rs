//! Repeated measurements.

use std::process::Command;

/// Sorted.
pub struct Spread(Vec<f64>);

impl Spread {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        Self(values)
    }

    pub fn median(&self) -> f64 {
        (self.0[(self.0.len() - 1) / 2] + self.0[self.0.len() / 2]) / 2.0
    }
}

impl std::fmt::Display for Spread {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let decimals = out.precision().unwrap_or(1);
        write!(
            out,
            "{:.decimals$} ({:.decimals$} to {:.decimals$})",
            self.median(),
            self.0[0],
            self.0[self.0.len() - 1]
        )
    }
}

/// The number after `name` in a program's output.
pub fn figure(output: &[u8], name: &str) -> f64 {
    let output = crate::support::text(output);
    let number = output.split_once(name).and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
    number.unwrap_or_else(|| panic!("no {name} in {output}"))
}

pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = std::time::Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

pub struct Cost {
    pub seconds: f64,
    /// That of the command and of all that it has waited for.
    pub cpu_seconds: f64,
    pub megabytes: f64,
    pub output: Vec<u8>,
}

pub fn measure(command: &mut Command) -> Cost {
    let mut timed = Command::new("/usr/bin/time");
    timed
        .args(["-f", "user=%U system=%S kilobytes=%M"])
        .arg(command.get_program())
        .args(command.get_args())
        .current_dir(command.get_current_dir().unwrap())
        .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let start = std::time::Instant::now();
    let said = crate::support::succeed(&mut timed);
    let [user, system, kilobytes] = ["user=", "system=", "kilobytes="].map(|name| figure(&said.stderr, name));
    Cost {
        seconds: start.elapsed().as_secs_f64(),
        cpu_seconds: user + system,
        megabytes: kilobytes / 1e3,
        output: said.stdout,
    }
}

/// Of a process that is running.
pub fn peak_megabytes(pid: &str) -> f64 {
    figure(&std::fs::read(format!("/proc/{pid}/status")).unwrap(), "VmHWM:") / 1e3
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    Spread::of(values).median()
}
