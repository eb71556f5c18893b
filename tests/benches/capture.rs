//! What tracing an MPI job costs, in time and in bytes, and how fast the trace is read.

use crate::spread::{Spread, figure, seconds};
use crate::support::*;
use std::process::Output;

const ROUNDS: usize = 7;
const MPI: Mpi = Mpi::OpenMpi;

#[derive(Clone, Copy)]
enum Tracer {
    None,
    Tracecap,
    EzTrace,
}

fn run(lab: &Lab, tracer: Tracer, ranks: usize, program: &str) -> Output {
    let (line, folder) = match tracer {
        Tracer::None => (MPI.run(ranks, program), "nothing"),
        Tracer::Tracecap => {
            (format!("tracecap run --no-report -o run -- {}", MPI.run(ranks, program)), "run")
        }
        Tracer::EzTrace => (MPI.run(ranks, &format!("eztrace -o otf2 -t openmpi {program}")), "otf2"),
    };
    let _ = std::fs::remove_dir_all(lab.path(folder));
    succeed(&mut lab.command(&line))
}

fn bytes_in(lab: &Lab, folder: &str) -> f64 {
    let sizes = succeed(&mut lab.command(&format!("find {folder} -type f -printf %s\\n"))).stdout;
    text(&sizes).lines().map(|size| size.parse::<f64>().unwrap()).sum()
}

pub fn calls() {
    let lab = Lab::new();
    let program = lab.build_with("mpicc.openmpi -O2", "tests/programs/callcost.c");
    println!("| Mode | Untraced, ns a call | tracecap adds | EZTrace adds | Ratio |\n|---|---|---|---|---|");
    for (mode, ranks) in [("self", 1), ("self", 2), ("pingpong", 2), ("allreduce", 2), ("halo", 2)] {
        let mean = |tracer| {
            figure(&run(&lab, tracer, ranks, &format!("{program} {mode} 500000")).stdout, "mean_ns=")
        };
        let rounds = [(); ROUNDS].map(|()| [Tracer::None, Tracer::Tracecap, Tracer::EzTrace].map(mean));
        assert_eq!(lab.report()["run"]["lost_events"], 0);
        let untraced = Spread::of(rounds.map(|round| round[0]));
        let [ours, theirs] =
            [1, 2].map(|tracer| Spread::of(rounds.map(|round| round[tracer] - untraced.median())));
        println!(
            "| `{mode}` on {ranks} | {untraced:.0} | {ours:.0} | {theirs:.0} | {:.2} |",
            ours.median() / theirs.median()
        );
    }
}

pub fn size() {
    let lab = Lab::new();
    lab.take_in("tests/programs/melt.lammps");
    for tracer in [Tracer::Tracecap, Tracer::EzTrace] {
        run(&lab, tracer, 2, "lmp -log none -in melt.lammps");
    }
    let calls = lab.number("SELECT sum(calls) FROM mpi_calls") as f64;
    let [all, table, theirs] = ["run", "run/mpi_calls", "otf2"].map(|folder| bytes_in(&lab, folder) / calls);
    println!(
        "{calls} calls. Bytes a call: the whole archive {all:.2}, `mpi_calls` alone {table:.2}, EZTrace {theirs:.1}"
    );
}

pub fn slowdown() {
    let lab = Lab::new();
    let melt = std::fs::read_to_string(in_repository("tests/programs/melt.lammps")).unwrap();
    std::fs::write(
        lab.path("melt.lammps"),
        melt.replace("0 4 0 4 0 4", "0 20 0 20 0 20").replace("run 5000", "run 400"),
    )
    .unwrap();
    let time = |tracer| figure(&run(&lab, tracer, 2, "lmp -log none -in melt.lammps").stdout, "Loop time of");
    let added =
        Spread::of([(); ROUNDS].map(|()| 100.0 * (time(Tracer::Tracecap) / time(Tracer::None) - 1.0)));
    println!("LAMMPS with 32,000 atoms and a rank on every core: {added}% slower");

    let empty = format!("{} empty", lab.build(MPI, "tests/programs/callcost.c"));
    let time = |tracer| 1e3 * seconds(|| run(&lab, tracer, 2, &empty));
    println!(
        "Start-up, exit and conversion add {:.0} ms",
        Spread::of([(); ROUNDS].map(|()| time(Tracer::Tracecap) - time(Tracer::None)))
    );
}

pub fn reading() {
    let lab = Lab::new();
    let program = format!("{} halo 1000000", lab.build(MPI, "tests/programs/callcost.c"));
    for tracer in [Tracer::Tracecap, Tracer::EzTrace] {
        run(&lab, tracer, 2, &program);
    }
    let millions = lab.number("SELECT count(*) FROM mpi_calls") as f64 / 1e6;
    let rate = |command: &mut std::process::Command| {
        Spread::of([(); 3].map(|()| millions / seconds(|| succeed(command))))
    };
    println!("Million calls a second, over {millions:.0} million:");
    println!(
        "- `tracecap report` {}",
        rate(lab.command("sh -c").arg("rm -rf run/cache; tracecap report run"))
    );
    let profile = "SELECT function, count(*), sum(duration_ns) FROM mpi_calls GROUP BY 1";
    println!("- `tracecap sql`, a flat profile {}", rate(lab.command("tracecap sql run -c").arg(profile)));
    println!(
        "- `otf2-print --silent` {}",
        rate(&mut lab.command("otf2-print --silent otf2/callcost_trace/eztrace_log.otf2"))
    );
}
