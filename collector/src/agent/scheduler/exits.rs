//! When a process died, from the kernel's stamps on its threads' exits.

/// A thread that ended longer before the process is taken to have finished its work.
const TOGETHER_NS: i64 = 50_000_000;

#[derive(Default)]
pub struct Exits {
    pub main_ns: Option<i64>,
    /// The recent ones of other threads, and when any thread was last seen to run its own code.
    others_ns: Vec<i64>,
    sampled_ns: i64,
}

impl Exits {
    pub fn add_other(&mut self, time_ns: i64) {
        self.others_ns.retain(|&earlier| time_ns - earlier < TOGETHER_NS);
        self.others_ns.push(time_ns);
    }

    pub fn add_sample(&mut self, time_ns: i64) {
        self.sampled_ns = self.sampled_ns.max(time_ns);
    }

    /// When a process that was gone at `end_ns` was killed. Its main thread may take until the launcher has ended the
    /// other ranks, so the first thread to go tells.
    pub fn killed_ns(&self, end_ns: i64) -> i64 {
        let together = self.others_ns.iter().filter(|&&at| at > self.sampled_ns.max(end_ns - TOGETHER_NS));
        together.copied().fold(end_ns, i64::min)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_death_is_not_put_off_by_a_slow_main_thread() {
        let mut exits = Exits::default();
        exits.add_other(5_400_000);
        assert_eq!(exits.killed_ns(22_320_000), 5_400_000);
        assert_eq!(exits.killed_ns(90_000_000), 90_000_000);
        exits.add_sample(6_000_000);
        assert_eq!(exits.killed_ns(22_320_000), 22_320_000);
    }
}
