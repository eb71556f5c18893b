//! The parts of the founding cases that take a real fabric, or more ranks than there are CPUs, as generated archives.

use std::ops::Range;
use std::path::Path;
use tracecap_analyzer::{Report, Scope};
use tracecap_schemas::archive::{Marker, layout, run_file};
use tracecap_schemas::calls::{Block, Shape};
use tracecap_schemas::convert::{self, Journals};
use tracecap_schemas::files::{write_rows, write_whole};
use tracecap_schemas::tables::*;
use tracecap_schemas::{Archive, Row, journal};

const START_NS: i64 = crate::simulator::START_NS;
const MS: i64 = 1_000_000;

fn put<T: Row>(folder: &Path, rows: impl IntoIterator<Item = T>) {
    write_rows(layout::file(folder, T::TABLE, "n0"), rows).unwrap();
}

/// Processes 0, 1 and so on run for `wall_ms` on one host. `fill` adds what they did.
fn report(processes: i64, wall_ms: i64, locked_memory: &str, fill: impl FnOnce(&Path)) -> Report {
    let (folder, end_ns) = (tempfile::tempdir().unwrap(), Some(START_NS + wall_ms * MS));
    Marker::new("generated".into()).write(folder.path()).unwrap();
    write_rows(run_file(folder.path()), [Run { start_ns: START_NS, end_ns, ..Run::default() }]).unwrap();
    put(folder.path(), [Host { finished: true, ..Host::default() }]);
    let limits = [("locked_memory".into(), locked_memory.into())];
    let process = |process| Process {
        process,
        rank: Some(process as i32),
        launch: process.to_string().into(),
        start_ns: START_NS,
        end_ns,
        limits: limits.clone().into(),
        clean_exit: true,
        ..Process::default()
    };
    put(folder.path(), (0..processes).map(process));
    fill(folder.path());
    tracecap_analyzer::report(&Archive::open(folder.path()).unwrap(), &Scope::default()).unwrap()
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    assert!(phrases.iter().all(|phrase| text.contains(phrase)), "{text}");
}

/// Rank 0 makes `count` connections one after another, each taking 160 ms.
fn connects(count: i64, wall_ms: i64) -> Report {
    let ends = |index: i64| {
        let (at, ours, theirs) =
            (START_NS + index * 161 * MS, format!("10.0.0.1:{index}"), format!("10.0.0.2:{}", index % 60));
        let end = |connection, process, role: &str, local: &str, remote: &str| Connection {
            connection,
            process,
            transport: Connection::RDMA_CM.into(),
            role: role.into(),
            local_address: Some(local.into()),
            remote_address: Some(remote.into()),
            requested_ns: Some(at),
            accepted_ns: Some(at + MS),
            established_ns: Some(at + 160 * MS),
            mpi_function: Some("MPI_Gather".into()),
            mpi_bytes: Some(8192),
            ..Connection::default()
        };
        [
            end(2 * index, 0, Connection::CONNECT, &ours, &theirs),
            end(2 * index + 1, 1 + index % 60, Connection::ACCEPT, &theirs, &ours),
        ]
    };
    report(61, wall_ms, "unlimited", |folder| put(folder, (0..count).flat_map(ends)))
}

#[test]
fn thousands_of_serial_connects_and_the_good_run_beside_them() {
    let first = &connects(3600, 600_000).findings[0];
    assert_eq!((&*first.cause, first.lost_s), ("connection-setup", 576.0));
    assert_says(
        &first.summary,
        &[
            "3,600 connects",
            "each taking 160 ms",
            "accept to established 159 ms",
            "one at a time",
            "MPI_Gather",
            "8.19 kB",
        ],
    );
    let good = connects(3, 600_000);
    assert_eq!(good.findings, []);
    assert_says(&good.remarks[0], &["160 ms", "about 1 ms"]);
}

/// Process 0 joins 750 groups, and hears from each later than from the last. Process 1 sends to them all.
fn joins(sends_a_second: i64) -> Report {
    let rows = |group: i64| {
        let (at, address) =
            (START_NS + (1000 + 10 * group) * MS, format!("239.1.{}.{}", group / 256, group % 256));
        let sender = MulticastJoin {
            process: 1,
            address: address.into(),
            first_sent_ns: Some(START_NS),
            ..MulticastJoin::default()
        };
        let first_data_ns = Some(at + 101 * MS + group * 2600 * MS / 749);
        [
            MulticastJoin {
                process: 0,
                join_ns: Some(at),
                joined_ns: Some(at + MS),
                first_data_ns,
                first_sent_ns: None,
                ..sender.clone()
            },
            sender,
        ]
    };
    let sent = |second| Counter {
        time_ns: START_NS + second * 1000 * MS,
        process: Some(1),
        name: "sends".into(),
        value: second * sends_a_second,
        ..Counter::default()
    };
    report(2, 15_000, "unlimited", |folder| {
        put(folder, (0..750).flat_map(rows));
        put(folder, (0..15).map(sent));
        put(folder, [Device { process: 0, receives: Some(750), ..Device::default() }]);
    })
}

#[test]
fn joins_that_get_slower_count_only_while_a_sender_sends() {
    let first = &joins(750_000).findings[0];
    assert_eq!((&*first.cause, &first.ranks), ("multicast-join", &vec![0]));
    assert_says(
        &first.summary,
        &["750 joins within 1.00 ms", "100 ms at group 1", "2.70 s at group 750", "outside this host"],
    );
    assert_eq!(joins(1).findings, []);
}

#[test]
fn the_adapters_limit_is_told_from_memlock() {
    let registration = |index: i64| Registration {
        start_ns: START_NS + index * MS,
        duration_ns: 1000,
        bytes: 1 << 26,
        error: (index >= 30).then(|| "ENOMEM".into()),
        ..Registration::default()
    };
    for (limit, culprit) in
        [("unlimited", "device"), ("8000000000", "device"), ("65536", "device"), ("2050000000", "memlock")]
    {
        let findings = report(1, 1000, limit, |folder| put(folder, (0..40).map(registration))).findings;
        assert_eq!(
            (&*findings[0].cause, findings[0].culprit.as_deref()),
            ("registration-failure", Some(culprit)),
            "{limit}"
        );
        assert_eq!(findings[0].lost_s, 10e-6, "failures that cost nothing must not claim to");
        assert_says(&findings[0].summary, &["10 registrations of 67.1 MB", "held 2.01 GB"]);
    }
}

/// A queue pair runs out of retries, after so many completions and packets that came back.
fn retries_exceeded(completions: i64) -> Finding {
    let error = TransportEvent {
        event: "completion-error".into(),
        start_ns: START_NS + 500 * MS,
        subject: Some("17".into()),
        error: Some("RETRY_EXC_ERR".into()),
        ..TransportEvent::default()
    };
    let received = |(ms, value)| Counter {
        time_ns: START_NS + ms * MS,
        source: "rdma".into(),
        name: "port_rcv_packets".into(),
        value,
        ..Counter::default()
    };
    let fill = |folder: &Path| {
        put(folder, [error]);
        put(folder, [Device { completions: Some(completions + 1), ..Device::default() }]);
        put(folder, [(0, 0), (900, completions)].map(received));
    };
    report(1, 1000, "unlimited", fill).findings.remove(0)
}

#[test]
fn a_path_that_never_worked_is_told_from_a_lossy_one() {
    assert_says(&retries_exceeded(0).advice, &["never worked", "GID"]);
    assert_says(&retries_exceeded(5000).advice, &["worked and then lost packets"]);
}

#[test]
fn a_host_unlike_the_others_is_pointed_out() {
    let name = |index: i64| tracecap_schemas::Text::from(format!("n{index}"));
    let host = |index| Host {
        host: name(index),
        kernel: if index == 2 { "5.14" } else { "4.18" }.into(),
        finished: true,
        ..Host::default()
    };
    let process = |process| Process {
        host: name(process),
        process,
        mpi_library: Some("MPICH".into()),
        start_ns: START_NS,
        clean_exit: true,
        ..Process::default()
    };
    let report = report(0, 1000, "", |folder| {
        put(folder, (0..4).map(host));
        put(folder, (0..4).map(process));
    });
    assert_eq!(report.remarks, ["Unlike the other hosts: n2, in kernel (5.14, not 4.18)."]);
}

#[test]
fn reclaim_is_told_from_compaction() {
    for (channel, kind) in [("mem_cgroup_handle_over_high", "reclaim"), ("compact_zone", "compaction")] {
        let spell = OffCpu {
            start_ns: START_NS + 100 * MS,
            duration_ns: 300 * MS,
            reason: OffCpu::BLOCKED.into(),
            state: Some("D".into()),
            wait_channel: Some(channel.into()),
            ..OffCpu::default()
        };
        let first = &report(1, 1000, "", |folder| put(folder, [spell])).findings[0];
        assert_eq!(
            (&*first.cause, first.culprit.as_deref(), first.lost_s),
            ("memory-pressure", Some(kind), 0.3)
        );
    }
}

/// A second of turns, in each of which thread `tid` waits for a write and for its CPU. All times are in ms.
fn writes_beside_a_thief(tid: i32, turn: i64, write: Range<i64>, theft: Range<i64>) -> Vec<OffCpu> {
    let spells = (0..1000 / turn).flat_map(|index| {
        let spell = |span: &Range<i64>, reason: &str| OffCpu {
            tid,
            start_ns: START_NS + (turn * index + span.start) * MS,
            duration_ns: (span.end - span.start) * MS,
            reason: reason.into(),
            ..OffCpu::default()
        };
        [
            OffCpu { system_call: Some("write".into()), ..spell(&write, OffCpu::BLOCKED) },
            spell(&theft, OffCpu::PREEMPTED),
        ]
    });
    spells.collect()
}

/// A thief has half of every 10 ms, and a write 2 ms of the rest. The 3 ms of work alone would take 6 ms.
#[test]
fn writes_on_a_shared_cpu_cost_the_queueing_after_them_too() {
    let spells = writes_beside_a_thief(0, 10, 0..2, 2..7);
    let findings = report(1, 1000, "", |folder| put(folder, spells)).findings;
    let costs: Vec<_> = findings.iter().map(|finding| (&*finding.cause, finding.lost_s)).collect();
    assert_eq!(costs, [("cpu-contention", 0.5), ("io-wait", 0.4)]);
}

/// A thief has 6 of every 20 ms, and a write 2. That both fall between the same two calls changes nothing.
#[test]
fn a_write_is_not_charged_a_whole_turn_of_the_thief_for_coming_next_to_it() {
    let spells = writes_beside_a_thief(1, 20, 1..3, 3..9);
    let (_kept, archive) = spaced_reductions(1, 1000, 10 * MS, |folder| put(folder, spells));
    let findings = tracecap_analyzer::report(&archive, &Scope::default()).unwrap().findings;
    let writes = findings.iter().find(|finding| &*finding.cause == "io-wait").unwrap();
    assert!((writes.lost_s - 0.1 * 20.0 / 14.0).abs() < 0.012, "{writes:?}");
}

/// All ranks come together to each of 100 reductions of 8 bytes, which takes `each_ns`.
fn reductions(ranks: i32, each_ns: i64, fill: impl FnOnce(&Path)) -> (tempfile::TempDir, Archive) {
    spaced_reductions(ranks, each_ns, each_ns + 1000, fill)
}

fn spaced_reductions(
    ranks: i32,
    each_ns: i64,
    period_ns: i64,
    fill: impl FnOnce(&Path),
) -> (tempfile::TempDir, Archive) {
    let (kept, end_ns) = (tempfile::tempdir().unwrap(), START_NS + 100 * period_ns);
    let (folder, mut main, mut calls) = (kept.path(), Vec::new(), Vec::new());
    Marker::new("generated".into()).write(folder).unwrap();
    write_rows(run_file(folder), [Run { start_ns: START_NS, end_ns: Some(end_ns), ..Run::default() }])
        .unwrap();
    let process = |rank: i32| Process {
        process: rank.into(),
        rank: Some(rank),
        world_size: Some(ranks),
        mpi_library: Some("Open MPI 4.1.4".into()),
        mpi_known: true,
        start_ns: START_NS,
        end_ns: Some(end_ns),
        clean_exit: true,
        ..Process::default()
    };
    let block = |rank: i32| {
        let mut block = Block::default();
        block.add_shape(Shape {
            function: "MPI_Allreduce".into(),
            bytes: Some(8),
            communicator: Some(1),
            ..Shape::default()
        });
        (0..100i64)
            .map(|step| START_NS + step * period_ns)
            .for_each(|at| block.push(0, at, at + each_ns, 0, &[]));
        block.take(rank.into(), Some(rank), 1)
    };
    let world = Communicator { communicator: 1, ranks: (0..ranks).collect(), remote_ranks: vec![] };
    journal::append(&mut main, Host::TABLE.name, &[Host { finished: true, ..Host::default() }]);
    journal::append(&mut main, Communicator::TABLE.name, &[world]);
    journal::append(&mut main, Process::TABLE.name, &(0..ranks).map(process).collect::<Vec<_>>());
    convert::append_calls(&mut calls, &(0..ranks).map(block).collect::<Vec<_>>());
    write_whole(&layout::main_journal(folder, "n0"), &main).unwrap();
    write_whole(&layout::calls_journal(folder, "n0", 0), &calls).unwrap();
    Journals::open(folder, "n0").unwrap().convert(folder).unwrap();
    fill(folder);
    let archive = Archive::open(folder).unwrap();
    (kept, archive)
}

#[test]
fn a_cliff_at_a_rank_count_is_told_from_steady_growth() {
    let findings = |each_ns| {
        let ((_base, few), (_other, many)) =
            (reductions(60, 10_000, |_| {}), reductions(61, each_ns, |_| {}));
        tracecap_analyzer::compare::compare(&[few, many]).unwrap().findings
    };
    let first = &findings(200_000)[0];
    assert_eq!(
        (&*first.cause, first.culprit.as_deref()),
        ("size-cliff", Some("MPI_Allreduce of 8 bytes on 61 ranks"))
    );
    assert!((first.lost_s - 0.019).abs() < 0.002, "{first:?}");
    assert_says(&first.advice, &["OMPI_MCA_coll_tuned_allreduce_algorithm"]);
    assert_eq!(findings(12_000), []);
}

#[test]
fn retry_counters_are_blamed_only_beside_slow_calls() {
    let findings = |each_ns: i64, retries: i64| {
        let counted = |(time_ns, value): (i64, i64)| Counter {
            time_ns,
            source: "rdma".into(),
            name: "local_ack_timeout_err".into(),
            value,
            ..Counter::default()
        };
        let (_kept, archive) = reductions(2, each_ns, |folder| {
            put(folder, [Device { sends: Some(100), ..Device::default() }]);
            put(folder, [(START_NS, 7), (START_NS + each_ns, 7 + retries)].map(counted));
        });
        tracecap_analyzer::report(&archive, &Scope::default()).unwrap().findings
    };
    let lossy = findings(20 * MS, 90);
    assert_eq!((lossy.len(), &*lossy[0].cause), (1, "rdma-retry"));
    assert_says(&lossy[0].summary, &["local_ack_timeout_err", "grew by 90"]);
    assert!((1.9..2.0).contains(&lossy[0].lost_s), "{lossy:?}");
    let unexplained = findings(20 * MS, 0);
    assert_eq!(
        (unexplained.len(), &*unexplained[0].cause, &unexplained[0].ranks),
        (1, "unexplained", &vec![0, 1])
    );
    assert_eq!(unexplained[0].lost_s, lossy[0].lost_s);
    assert_says(&unexplained[0].summary, &["with nobody late", "MPI_Allreduce"]);
    assert_eq!(findings(5000, 90), []);
}
