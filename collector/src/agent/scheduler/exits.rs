//! When a process died, from the kernel's stamps on its threads' exits.

use std::ops::Range;

/// A thread that is dying needs no more time on a CPU than this.
const DYING_NS: i64 = 2_000_000;
/// A thread that ended longer before the main one is taken to have finished its work.
const TOGETHER_NS: i64 = 50_000_000;

#[derive(Default)]
pub struct Exits {
    main_ns: Option<i64>,
    /// The main thread's last time off the CPU.
    last_spell: Range<i64>,
    others_ns: Vec<i64>,
}

impl Exits {
    pub fn add_main(&mut self, time_ns: i64, last_spell: Range<i64>) {
        (self.main_ns, self.last_spell) = (Some(time_ns), last_spell);
    }

    pub fn add_other(&mut self, time_ns: i64) {
        self.others_ns.retain(|&earlier| time_ns - earlier < TOGETHER_NS);
        self.others_ns.push(time_ns);
    }

    /// A killed main thread may wait for a CPU until the launcher has ended the other ranks. Threads that ended
    /// meanwhile then tell when it was killed.
    pub fn death_ns(&self, by_choice: bool) -> Option<i64> {
        let main_ns = self.main_ns?;
        let only_died = !by_choice && main_ns - self.last_spell.end < DYING_NS;
        let meanwhile = self.others_ns.iter().filter(|at| only_died && self.last_spell.contains(at));
        meanwhile.copied().filter(|at| main_ns - at < TOGETHER_NS).chain([main_ns]).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_death_is_not_put_off_by_a_wait_for_a_cpu() {
        let death = |other_ns, main_ns, by_choice| {
            let mut exits = Exits::default();
            exits.add_other(other_ns);
            exits.add_main(main_ns, 417_000..22_003_000);
            exits.death_ns(by_choice).unwrap()
        };
        assert_eq!(death(5_400_000, 22_320_000, false), 5_400_000);
        // The other thread had ended before, or the main one went on working.
        assert_eq!(death(100_000, 22_320_000, false), 22_320_000);
        assert_eq!(death(5_400_000, 30_000_000, false), 30_000_000);
        assert_eq!(death(5_400_000, 22_320_000, true), 22_320_000);
    }
}
