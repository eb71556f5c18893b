//! Matching and blame against a simulator that knows the answers. Seeds are fixed, so failures repeat.

mod archive;
mod cases;
mod fuzz;
mod polling;
mod program;
mod simulator;

use program::Program;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use simulator::{Fault, Trace, simulate};
use tracecap_analyzer::{Report, Scope};
use tracecap_schemas::archive::layout;
use tracecap_schemas::tables::{Collective, DERIVED, Message, Stall};
use tracecap_schemas::{Archive, Row, files};

struct Analysed {
    report: Report,
    folder: tempfile::TempDir,
}

impl Analysed {
    fn new(trace: &Trace, hosts: usize, window_ns: i64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        archive::write(trace, folder.path(), hosts, window_ns);
        let archive = Archive::open(folder.path()).unwrap();
        tracecap_analyzer::write_derived(&archive, DERIVED, folder.path()).unwrap();
        let report = tracecap_analyzer::report(&archive, &Scope::default()).unwrap();
        assert_eq!(report.damage, []);
        Self { report, folder }
    }

    fn rows<T: Row>(&self) -> Vec<T> {
        let files = layout::list(&self.folder.path().join(T::TABLE.name), "parquet");
        files.iter().flat_map(|file| files::read_rows(file).unwrap()).flat_map(Result::unwrap).collect()
    }
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    itertools::sorted(items).collect()
}

fn saved_s(with: &Trace, without: &Trace) -> f64 {
    (with.end_ns() - without.end_ns()) as f64 / 1e9
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_message_and_collective_is_matched(seed: u64, ranks in 2..12usize, hosts in 1..4usize, window_ns in 200_000..50_000_000i64) {
        let trace = simulate(&Program::random(seed, ranks), &[Fault::Jitter(seed)]);
        let analysed = Analysed::new(&trace, hosts, window_ns);
        let message = |row: Message| (row.src_rank, row.dst_rank, row.tag, row.bytes, row.send_ns, row.recv_ns);
        prop_assert_eq!(sorted(analysed.rows().into_iter().map(message)), sorted(trace.messages.iter().cloned().map(message)));
        let collective = |row: Collective| (row.communicator, row.sequence, row.ranks, row.first_enter_ns, row.last_enter_ns);
        prop_assert_eq!(sorted(analysed.rows().into_iter().map(collective)), sorted(trace.collectives.iter().cloned().map(collective)));
    }

    #[test]
    fn a_thief_is_blamed_for_exactly_what_it_cost(seed: u64, ranks in 2..12usize, victim: usize, hosts in 1..4usize) {
        let (program, victim) = (Program::random(seed, ranks), victim % ranks);
        let trace = simulate(&program, &[Fault::Thief(victim)]);
        let analysed = Analysed::new(&trace, hosts, 5_000_000);
        let (first, saved) = (&analysed.report.findings[0], saved_s(&trace, &simulate(&program, &[])));
        prop_assert_eq!((&*first.cause, &first.ranks, first.culprit.as_deref()), ("cpu-contention", &vec![victim as i32], Some("thief")));
        prop_assert!((first.lost_s - saved).abs() < 0.01 * saved, "{} against {saved}", first.lost_s);
        prop_assert_eq!(analysed.report.findings.len(), 1);
    }

    #[test]
    fn a_slow_rank_is_blamed_through_every_chain(seed: u64, ranks in 2..12usize, victim: usize) {
        let (program, victim) = (Program::random(seed, ranks), victim % ranks);
        let trace = simulate(&program, &[Fault::Slow(victim)]);
        let analysed = Analysed::new(&trace, 1, 5_000_000);
        let (first, saved) = (&analysed.report.findings[0], saved_s(&trace, &simulate(&program, &[])));
        prop_assert_eq!((&*first.cause, &first.ranks, first.culprit.as_deref()), ("load-imbalance", &vec![victim as i32], Some("extra")));
        prop_assert!((first.lost_s - saved).abs() < 0.1 * saved, "{} against {saved}", first.lost_s);
        let stalls = analysed.rows::<Stall>();
        let waited = |on_victim| stalls.iter().filter(|stall| (stall.blamed_rank == Some(victim as i32)) == on_victim).map(|stall| stall.duration_ns).sum::<i64>();
        prop_assert!(waited(false) * 50 < waited(true), "{} ns on others, {} on it", waited(false), waited(true));
        prop_assert!((waited(true) - trace.waited_ns).abs() * 20 < trace.waited_ns, "{} against {}", waited(true), trace.waited_ns);
    }

    #[test]
    fn extra_work_on_a_shared_cpu_costs_what_is_taken_from_it_too(seed: u64, ranks in 2..8usize, victim: usize) {
        let (program, victim) = (Program::random(seed, ranks), victim % ranks);
        let trace = simulate(&program, &[Fault::Slow(victim), Fault::Sharing(victim)]);
        let saved = saved_s(&trace, &simulate(&program, &[Fault::Sharing(victim)]));
        let findings = Analysed::new(&trace, 1, 5_000_000).report.findings;
        let lost_s = findings.iter().find(|finding| &*finding.cause == "load-imbalance").unwrap().lost_s;
        prop_assert!((lost_s - saved).abs() < 0.2 * saved, "{lost_s} against {saved}");
    }

    #[test]
    fn a_thief_on_every_rank_is_found_though_nobody_waits(seed: u64, ranks in 2..8usize) {
        let program = Program::random(seed, ranks);
        let trace = simulate(&program, &(0..ranks).map(Fault::Thief).collect::<Vec<_>>());
        let (first, saved) = (&Analysed::new(&trace, 1, 5_000_000).report.findings[0], saved_s(&trace, &simulate(&program, &[])));
        prop_assert_eq!((&*first.cause, first.ranks.len()), ("cpu-contention", ranks));
        prop_assert!((first.lost_s - saved).abs() < 0.01 * saved, "{} against {saved}", first.lost_s);
    }

    #[test]
    fn a_balanced_job_has_no_finding(seed: u64, ranks in 2..12usize) {
        prop_assert_eq!(Analysed::new(&simulate(&Program::random(seed, ranks), &[]), 2, 5_000_000).report.findings, []);
    }
}

#[test]
fn an_idle_master_does_not_make_its_workers_late() {
    let report = Analysed::new(&simulate(&Program::master_and_workers(33), &[]), 1, 5_000_000).report;
    let worst = report.findings.first().map_or(0.0, |finding| finding.lost_s);
    assert!(worst < 0.05 * report.run.wall_s, "{:#?}", report.findings);
}
