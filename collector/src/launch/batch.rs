//! What the batch system and the module system say about a run.

use super::Record;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Fills in what the environment has. The time limit may take a question to Slurm, and the job does not wait for it.
pub fn describe(record: &Record) {
    let seconds = |name| variable(name)?.parse::<i64>().ok();
    let (job, end) = (variable("SLURM_JOB_ID"), seconds("SLURM_JOB_END_TIME"));
    record.change(|run| {
        run.modules =
            variable("LOADEDMODULES").iter().flat_map(|list| list.split(':')).map(Into::into).collect();
        run.slurm_job = job.as_deref().map(Into::into);
        run.time_limit_s =
            end.zip(seconds("SLURM_JOB_START_TIME")).map(|(end, start)| end.saturating_sub(start));
        run.deadline_ns = end.and_then(|end| end.checked_mul(1_000_000_000));
    });
    let record = record.clone();
    let ask = move || {
        if let Some(answer) =
            job.filter(|_| end.is_none()).and_then(|job| crate::slurm::ask(&job, "%l %L").ok())
        {
            let mut times = answer.split(' ').map(slurm_seconds);
            let (limit, left) = (times.next().flatten(), times.next().flatten());
            record.change(|run| {
                (run.time_limit_s, run.deadline_ns) =
                    (limit, left.map(|left| crate::wall_clock_ns() + left * 1_000_000_000))
            });
            record.save(super::END_PATIENCE);
        }
    };
    let _ = std::thread::Builder::new().spawn(ask);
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
