//! Turns one thread's switches into rows of `off_cpu` and `migrations`.

use super::Identity;
use super::blockage::Sight;
use super::blocked::Blocked;
use super::task::Task;
use super::wake_ups::WakeUps;
use crate::agent::setup::allowed_cpus;
use procfs::process::Stat;
use tracecap_schemas::Text;
use tracecap_schemas::tables::{Migration, OffCpu};

/// A thread that yields makes millions of spells shorter than this, so they are summed.
const SHORT_SPELL_NS: i64 = 20_000;
const SUMMED_SPELLS_NS: i64 = 200_000;
/// A spell that ends on another CPU is the move itself, unless it is longer than this.
const MAX_MOVE_NS: i64 = 200_000;
/// A thread that is bound to one CPU wakes on another only if it was moved. It may sleep so long for that.
const MAX_FORCED_MOVE_NS: i64 = 10_000_000;

#[derive(Default)]
pub struct Rows {
    off_cpu: Vec<OffCpu>,
    migrations: Vec<Migration>,
    /// How many rows of `off_cpu` have been through attribution.
    attributed: usize,
}

impl Rows {
    pub fn unattributed(&mut self) -> &mut [OffCpu] {
        let from = std::mem::replace(&mut self.attributed, self.off_cpu.len());
        &mut self.off_cpu[from..]
    }

    pub fn take_finished(&mut self) -> (Vec<OffCpu>, Vec<Migration>) {
        (
            self.off_cpu.drain(..std::mem::take(&mut self.attributed)).collect(),
            std::mem::take(&mut self.migrations),
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    Preempted,
    Blocked,
    Migrating,
}

pub struct Timeline {
    pub identity: Identity,
    tid: i32,
    pub cpu: Option<i32>,
    /// Since when it has been on the CPU; or off it, and why.
    since_ns: Option<(i64, Option<Reason>)>,
    /// Its time on each CPU since the last tick.
    ran: Vec<(i32, i64)>,
    /// The summed time, count and last end of its short spells, by [`Reason`].
    short: [(i64, i32, i64); 3],
    pub blocked: Blocked,
    wake_ups: WakeUps,
    /// When it last ran, as far as is known.
    active_ns: i64,
    /// Whether it has moved since the last tick, and was bound to one CPU when that was last looked at.
    has_moved: bool,
    is_pinned: bool,
    texts: [Text; 3],
}

impl Timeline {
    pub fn new(identity: Identity, tid: i32, stat: Option<&Stat>, now: i64) -> Self {
        Self {
            identity,
            tid,
            cpu: stat.and_then(|stat| stat.processor),
            since_ns: stat.map(|stat| (now, (stat.state != 'R').then_some(Reason::Blocked))),
            ran: Vec::new(),
            short: Default::default(),
            blocked: Blocked::default(),
            wake_ups: WakeUps::default(),
            active_ns: now,
            has_moved: false,
            is_pinned: false,
            texts: [OffCpu::PREEMPTED, OffCpu::BLOCKED, OffCpu::MIGRATING].map(Text::from),
        }
    }

    pub fn switch_out(&mut self, time_ns: i64, cpu: i32, preempted: bool) {
        self.cpu = Some(cpu);
        self.count_running(time_ns);
        self.since_ns = Some((time_ns, Some(if preempted { Reason::Preempted } else { Reason::Blocked })));
        self.active_ns = time_ns;
    }

    pub fn switch_in(&mut self, time_ns: i64, cpu: i32, rows: &mut Rows) {
        if let Some((start_ns, Some(reason))) = self.since_ns {
            self.spell(start_ns, time_ns, reason, Some(cpu), rows);
            self.wake_ups.add_preemption(if reason == Reason::Preempted { time_ns - start_ns } else { 0 });
        }
        self.arrive(time_ns, cpu, rows);
        self.since_ns = Some((time_ns, None));
    }

    /// The switch that would pair with the last one is unknown.
    pub fn forget_switch(&mut self) {
        (self.since_ns, self.wake_ups) = Default::default();
    }

    /// For a thread whose switches come from perf, once a tick.
    pub fn split_off_wake_ups(&mut self, task: &Task, rows: &mut Rows) {
        let waited_ns = || Some(task.times()?.1);
        rows.off_cpu.extend(self.blocked.shorten_new(|spells| self.wake_ups.split_off(spells, waited_ns)));
    }

    fn count_running(&mut self, until_ns: i64) {
        if let Some((start_ns, None)) = self.since_ns {
            self.add_running(until_ns - start_ns);
            self.since_ns = Some((until_ns, None));
        }
    }

    pub fn add_running(&mut self, ns: i64) {
        match (self.cpu, self.ran.iter_mut().find(|(cpu, _)| Some(*cpu) == self.cpu)) {
            (_, Some((_, total))) => *total += ns,
            (Some(cpu), None) if ns > 0 => self.ran.push((cpu, ns)),
            _ => {}
        }
    }

    pub fn arrive(&mut self, time_ns: i64, to_cpu: i32, rows: &mut Rows) {
        if let Some(from_cpu) = self.cpu.replace(to_cpu).filter(|&from| from != to_cpu) {
            self.has_moved = true;
            let Identity { host, process, rank, .. } = self.identity.clone();
            rows.migrations.push(Migration { host, process, rank, tid: self.tid, time_ns, from_cpu, to_cpu });
        }
    }

    /// Adds time off the CPU, after which the thread went on on `next_cpu`.
    pub fn spell(
        &mut self,
        start_ns: i64,
        end_ns: i64,
        reason: Reason,
        next_cpu: Option<i32>,
        rows: &mut Rows,
    ) {
        let duration_ns = end_ns - start_ns;
        let moved = next_cpu.zip(self.cpu).is_some_and(|(next, last)| next != last);
        let longest_move_ns = match reason {
            Reason::Blocked if self.is_pinned => MAX_FORCED_MOVE_NS,
            Reason::Blocked => 0,
            _ => MAX_MOVE_NS,
        };
        let reason = if moved && duration_ns < longest_move_ns { Reason::Migrating } else { reason };
        if duration_ns >= SHORT_SPELL_NS {
            self.write(end_ns, duration_ns, 1, reason, rows);
        } else if duration_ns > 0 {
            let (total, count, _) = self.short[reason as usize];
            self.short[reason as usize] = (total + duration_ns, count + 1, end_ns);
            if total + duration_ns >= SUMMED_SPELLS_NS {
                self.write_short(reason, rows);
            }
        }
    }

    fn write_short(&mut self, reason: Reason, rows: &mut Rows) {
        if let (total @ 1.., count, end_ns) = std::mem::take(&mut self.short[reason as usize]) {
            self.write(end_ns, total, count, reason, rows);
        }
    }

    fn write(&mut self, end_ns: i64, duration_ns: i64, switches: i32, reason: Reason, rows: &mut Rows) {
        let Identity { host, process, rank, .. } = self.identity.clone();
        let row = OffCpu {
            host,
            process,
            rank,
            tid: self.tid,
            start_ns: end_ns - duration_ns,
            duration_ns,
            reason: self.texts[reason as usize].clone(),
            cpu: self.cpu,
            switches,
            ..OffCpu::default()
        };
        if reason == Reason::Blocked { self.blocked.add(row) } else { rows.off_cpu.push(row) }
    }

    /// Returns its time on each CPU since the last tick.
    pub fn tick(&mut self, sight: &mut Sight, now: i64, rows: &mut Rows) -> Vec<(i32, i64)> {
        self.blocked.charge_agent();
        // A thread that sleeps on needs no second look.
        if matches!(self.since_ns, Some((_, Some(Reason::Blocked))))
            && self.blocked.seen_ns() < self.active_ns
        {
            self.blocked.look(sight, now);
        }
        if std::mem::take(&mut self.has_moved) {
            self.is_pinned = allowed_cpus(Some(self.tid)).len() == 1;
        }
        self.count_running(now);
        [Reason::Preempted, Reason::Blocked, Reason::Migrating]
            .into_iter()
            .for_each(|reason| self.write_short(reason, rows));
        rows.off_cpu.extend(self.blocked.tick(sight, now));
        std::mem::take(&mut self.ran)
    }

    pub fn end(&mut self, now: i64, rows: &mut Rows) {
        if let Some((start_ns, Some(reason))) = self.since_ns.take() {
            self.spell(start_ns, now, reason, None, rows);
        }
        self.blocked.charge_agent();
        rows.off_cpu.extend(self.blocked.labelled());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn switches_become_spells_and_migrations() {
        let identity = Identity { host: "n0".into(), process: 1, rank: Some(0), pid: 1 };
        let (mut timeline, mut rows) = (Timeline::new(identity, 1, None, 0), Rows::default());
        // µs     0    100       1100  1200  1250    1300      2300
        // CPU 0  ####--preempted--####---+
        // CPU 1                          +--########--blocked--####
        for (out, back, from, to, preempted) in
            [(100, 1100, 0, 0, true), (1200, 1250, 0, 1, true), (1300, 2300, 1, 1, false)]
        {
            timeline.switch_out(out * 1000, from, preempted);
            timeline.switch_in(back * 1000, to, &mut rows);
        }
        timeline.end(2_400_000, &mut rows);
        let spells: Vec<_> = rows
            .off_cpu
            .iter()
            .map(|row| (row.start_ns / 1000, row.duration_ns / 1000, &*row.reason))
            .collect();
        assert_eq!(spells, [(100, 1000, "preempted"), (1200, 50, "migrating"), (1300, 1000, "blocked")]);
        assert_eq!(
            rows.migrations.iter().map(|row| (row.time_ns, row.from_cpu, row.to_cpu)).collect::<Vec<_>>(),
            [(1_250_000, 0, 1)]
        );
        assert_eq!(timeline.ran, [(0, 100_000), (1, 50_000)]);
    }
}
