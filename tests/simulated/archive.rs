//! Writes a simulated trace as agents would.

use crate::simulator::{START_NS, Trace};
use itertools::Itertools;
use std::path::Path;
use tracecap_schemas::archive::{Marker, layout, run_file};
use tracecap_schemas::calls::Block;
use tracecap_schemas::convert::{self, Journals};
use tracecap_schemas::files::{write_rows, write_whole};
use tracecap_schemas::tables::{Code, Communicator, Host, OffCpu, Process, Run, Sample};
use tracecap_schemas::{Row, Text, identity, journal};

const SAMPLE_NS: i64 = 97_000;

fn add<T: Row>(journal: &mut Vec<u8>, rows: impl IntoIterator<Item = T>) {
    journal::append(journal, T::TABLE.name, &rows.into_iter().collect_vec());
}

/// Ranks are dealt out to `hosts`. Each file of calls holds those that ended within `window_ns`.
pub fn write(trace: &Trace, folder: &Path, hosts: usize, window_ns: i64) {
    write_journals(trace, folder, hosts, window_ns);
    for part in layout::unconverted(folder) {
        Journals::open(folder, &part).unwrap().convert(folder).unwrap();
    }
}

pub fn write_journals(trace: &Trace, folder: &Path, hosts: usize, window_ns: i64) {
    let end_ns = trace.end_ns();
    Marker::new("simulated".into()).write(folder).unwrap();
    write_rows(
        run_file(folder),
        [Run { start_ns: START_NS, end_ns: Some(end_ns), exit_status: Some(0), ..Run::default() }],
    )
    .unwrap();
    for index in 0..hosts {
        let name = Text::from(format!("n{index}"));
        let host = Host {
            host: name.clone(),
            part: name.clone(),
            start_ns: START_NS,
            end_ns,
            finished: true,
            ..Host::default()
        };
        let ranks = (index..trace.ranks.len()).step_by(hosts).collect_vec();
        let mut main = Vec::new();
        add(&mut main, [host]);
        add(
            &mut main,
            ["work", "extra"].map(|name| Code {
                code: identity(name),
                function: Some(name.into()),
                ..Code::default()
            }),
        );
        add(
            &mut main,
            trace.communicators.iter().zip(1..).map(|(members, communicator)| Communicator {
                communicator,
                ranks: members.iter().map(|&rank| rank as i32).collect(),
                remote_ranks: vec![],
            }),
        );
        ranks.iter().for_each(|&rank| add_rank(&mut main, trace, &name, rank));
        write_whole(&layout::main_journal(folder, &name), &main).unwrap();

        let calls =
            ranks.iter().flat_map(|&rank| trace.ranks[rank].calls.iter().map(move |call| (rank, call)));
        let windows = calls
            .into_group_map_by(|(_, call)| call.1.end / window_ns)
            .into_iter()
            .sorted_by_key(|(window, _)| *window);
        for ((_, calls), segment) in windows.zip(0..) {
            let blocks = calls.chunk_by(|a, b| a.0 == b.0).map(|calls| {
                let (mut block, mut parts) = (Block::default(), 0..);
                for ((_, (shape, span, own)), number) in calls.iter().zip(0..) {
                    block.add_shape(shape.clone());
                    own.iter().for_each(|part| block.add_part(*part));
                    block.push(
                        number,
                        span.start,
                        span.end,
                        own.len() as u32,
                        &parts.by_ref().take(own.len()).collect_vec(),
                    );
                }
                block.take(calls[0].0 as i64, Some(calls[0].0 as i32), 1)
            });
            let mut journal = Vec::new();
            convert::append_calls(&mut journal, &blocks.collect_vec());
            write_whole(&layout::calls_journal(folder, &name, segment), &journal).unwrap();
        }
    }
}

fn add_rank(main: &mut Vec<u8>, trace: &Trace, host: &Text, index: usize) {
    let (own, process, rank) = (&trace.ranks[index], index as i64, Some(index as i32));
    add(
        main,
        [Process {
            host: host.clone(),
            process,
            rank,
            world_size: Some(trace.ranks.len() as i32),
            mpi_known: true,
            start_ns: START_NS,
            end_ns: Some(own.now),
            clean_exit: true,
            ..Process::default()
        }],
    );
    add(
        main,
        own.preempted.iter().map(|span| OffCpu {
            process,
            rank,
            tid: 1,
            start_ns: span.start,
            duration_ns: span.end - span.start,
            reason: OffCpu::PREEMPTED.into(),
            switches: 1,
            taken_by: Some("thief".into()),
            ..OffCpu::default()
        }),
    );
    add(
        main,
        own.functions.iter().flat_map(|(function, span)| {
            let sample = move |time_ns| Sample {
                process,
                rank,
                tid: 1,
                time_ns,
                period_ns: SAMPLE_NS,
                code: identity(function),
                ..Sample::default()
            };
            span.clone().step_by(SAMPLE_NS as usize).map(sample)
        }),
    );
}
