//! What the batch system and the module system say about a run.

use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use tracecap_schemas::tables::Run;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Fills in what the environment has. The time limit may take a question to Slurm, and the job does not wait for it.
pub fn describe(run: &mut Run) -> Receiver<i64> {
    run.modules = variable("LOADEDMODULES").iter().flat_map(|list| list.split(':')).map(Into::into).collect();
    run.slurm_job = variable("SLURM_JOB_ID").map(Into::into);
    let seconds = |name| variable(name)?.parse::<i64>().ok();
    run.time_limit_s =
        seconds("SLURM_JOB_END_TIME").zip(seconds("SLURM_JOB_START_TIME")).map(|(end, start)| end - start);
    let (answer, limit) = channel();
    if let Some(job) = run.slurm_job.clone().filter(|_| run.time_limit_s.is_none()) {
        std::thread::spawn(move || {
            let output = Command::new("squeue")
                .args(["--noheader", "--format=%l", &format!("--jobs={job}")])
                .stdin(Stdio::null())
                .output();
            answer.send(slurm_seconds(String::from_utf8_lossy(&output.ok()?.stdout).lines().next()?)?).ok()
        });
    }
    limit
}

/// Reads `[DAYS-][HOURS:]MINUTES:SECONDS`.
fn slurm_seconds(text: &str) -> Option<i64> {
    let fields = text.trim().rsplit([':', '-']).zip([1, 60, 3600, 86400]);
    fields.map(|(field, unit)| Some(i64::from(field.parse::<u32>().ok()?) * unit)).sum()
}

#[cfg(test)]
mod tests {
    #[test]
    fn time_limits_are_read() {
        assert_eq!(
            ["5:00", "1-02:00:01", "UNLIMITED"].map(super::slurm_seconds),
            [Some(300), Some(93_601), None]
        );
    }
}
