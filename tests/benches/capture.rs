//! What tracing an MPI job costs, in time and in bytes, and how fast the trace is read.

use crate::real_programs::{Program, applications};
use crate::spread::{Cost, Spread, figure, measure, peak_megabytes, seconds};
use crate::support::*;
use std::hint::black_box;
use std::time::Duration;
use tracecap_wire::clock::cycles;

const ROUNDS: usize = 7;
const MPI: Mpi = Mpi::OpenMpi;

#[derive(Clone, Copy)]
enum Tracer {
    None,
    Tracecap,
    EzTrace,
}

fn run(lab: &Lab, tracer: Tracer, ranks: usize, program: &str) -> Cost {
    let (line, folder) = match tracer {
        Tracer::None => (MPI.run(ranks, program), "nothing"),
        Tracer::Tracecap => {
            (format!("tracecap run --no-report -o run -- {}", MPI.run(ranks, program)), "run")
        }
        Tracer::EzTrace => (MPI.run(ranks, &format!("eztrace -o otf2 -t openmpi {program}")), "otf2"),
    };
    let _ = std::fs::remove_dir_all(lab.path(folder));
    measure(&mut lab.command(&line))
}

fn bytes_in(lab: &Lab, folder: &str) -> f64 {
    let sizes = succeed(&mut lab.command(&format!("find {folder} -type f -printf %s\\n"))).stdout;
    text(&sizes).lines().map(|size| size.parse::<f64>().unwrap()).sum()
}

/// Two counter reads and a store, in nanoseconds.
fn floor_ns() -> f64 {
    const CALLS: usize = 10_000_000;
    let mut ring = vec![[0; 2]; 1 << 15];
    let took =
        seconds(|| (0..CALLS).for_each(|call| black_box(&mut ring)[call % (1 << 15)] = [cycles(), cycles()]));
    took * 1e9 / CALLS as f64
}

pub fn calls() {
    let lab = Lab::as_caller();
    let program = lab.build_with("mpicc.openmpi -O2", "tests/programs/callcost.c");
    println!("The floor is {:.0} ns.\n", Spread::of([(); ROUNDS].map(|()| floor_ns())));
    println!("| Mode | Untraced, ns a call | tracecap adds | EZTrace adds | Ratio |\n|---|---|---|---|---|");
    for (mode, ranks) in [("self", 1), ("self", 2), ("pingpong", 2), ("allreduce", 2), ("halo", 2)] {
        let mean = |tracer| {
            figure(&run(&lab, tracer, ranks, &format!("{program} {mode} 500000")).output, "mean_ns=")
        };
        let rounds = [(); ROUNDS].map(|()| [Tracer::None, Tracer::Tracecap, Tracer::EzTrace].map(mean));
        assert_eq!(lab.report()["run"]["state"], "finished");
        assert_eq!(lab.number("SELECT sum(lost_calls) FROM processes"), 0);
        let untraced = Spread::of(rounds.map(|round| round[0]));
        let [ours, theirs] =
            [1, 2].map(|tracer| Spread::of(rounds.map(|round| round[tracer] - untraced.median())));
        println!(
            "| `{mode}` on {ranks} | {untraced:.0} | {ours:.0} | {theirs:.0} | {:.2} |",
            ours.median() / theirs.median()
        );
    }
}

/// On one rank that never waits, since a rank that waits spins.
pub fn cpu() {
    const CALLS: f64 = 9e6;
    let lab = Lab::as_caller();
    let program =
        format!("{} self {}", lab.build_with("mpicc.openmpi -O2", "tests/programs/callcost.c"), CALLS / 3.0);
    let rounds = [(); ROUNDS].map(|()| {
        let [none, ours, theirs] =
            [Tracer::None, Tracer::Tracecap, Tracer::EzTrace].map(|tracer| run(&lab, tracer, 1, &program));
        let probe = figure(&ours.output, "mean_ns=") - figure(&none.output, "mean_ns=");
        let journal = lab.number("SELECT agent_cpu_ns FROM hosts") as f64 / CALLS;
        let added = |cost: &Cost| (cost.cpu_seconds - none.cpu_seconds) * 1e9 / CALLS;
        let grown = (figure(&ours.output, "maxrss_kb=") - figure(&none.output, "maxrss_kb=")) / 1e3;
        [probe + journal, added(&ours), added(&theirs), grown]
    });
    let [journal, all, theirs, grown] =
        [0, 1, 2, 3].map(|which| Spread::of(rounds.map(|round| round[which])));
    println!(
        "CPU ns a call: probe and journal {journal:.0}, with the conversion {all:.0}, EZTrace {theirs:.0}"
    );
    println!("A rank grows by {grown} MB");
}

/// `MINUTES` shortens it.
pub fn memory() {
    let (lab, minutes) =
        (Lab::as_caller(), std::env::var("MINUTES").map_or(60, |text| text.parse().unwrap()));
    let program = format!(
        "{} steady {}",
        lab.build_with("mpicc.openmpi -pthread", "tests/programs/workloads.c"),
        600 * minutes + 100
    );
    let mut job =
        lab.command(&format!("tracecap run --no-report -o run -- {}", MPI.run(2, &program))).spawn().unwrap();
    std::thread::sleep(Duration::from_secs(3));
    let pids =
        [lab.agent(), lab.number("SELECT pid FROM processes WHERE rank = 0")].map(|pid| pid.to_string());
    println!("| Minute | The agent's peak, MB | A rank's, with MPI |\n|---|---|---|");
    for tenth in 1..=10 {
        std::thread::sleep(Duration::from_secs(6 * minutes));
        println!(
            "| {} | {:.0} | {:.1} |",
            minutes * tenth / 10,
            peak_megabytes(&pids[0]),
            peak_megabytes(&pids[1])
        );
    }
    assert!(job.wait().unwrap().success());
}

pub fn size() {
    let lab = Lab::as_caller();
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
    let lab = Lab::as_caller();
    println!(
        "| Application | Untraced, s | Slower by, % | The agent's CPU time, % of the ranks' |\n|---|---|---|---|"
    );
    for Program { name, command: program, .. } in applications(&lab, true) {
        // Timed inside the launcher, which leaves out tracecap's own start and conversion.
        let program = format!("/usr/bin/time -a -o took -f took=%e {program}");
        let time = |tracer| {
            let _ = std::fs::remove_file(lab.path("took"));
            run(&lab, tracer, 2, &program);
            figure(&std::fs::read(lab.path("took")).unwrap(), "took=")
        };
        // Runs differ by as much as is measured here, so neither always goes first.
        let rounds: [_; ROUNDS] = std::array::from_fn(|round| {
            let order = [[0, 1], [1, 0]][round % 2];
            let took = order.map(|which| time([Tracer::None, Tracer::Tracecap][which]));
            let [untraced, traced] = order.map(|which| took[which]);
            [
                untraced,
                100.0 * (traced / untraced - 1.0),
                100.0 * lab.report()["capture"]["cost"].as_f64().unwrap(),
            ]
        });
        let [untraced, slower, agent] = [0, 1, 2].map(|which| Spread::of(rounds.map(|round| round[which])));
        println!("| {name} | {untraced:.2} | {slower} | {agent} |");
    }

    let empty = format!("{} empty", lab.build(MPI, "tests/programs/callcost.c"));
    let time = |tracer| 1e3 * run(&lab, tracer, 2, &empty).seconds;
    println!(
        "Start-up, exit and conversion add {:.0} ms",
        Spread::of([(); ROUNDS].map(|()| time(Tracer::Tracecap) - time(Tracer::None)))
    );
}

pub fn reading() {
    let lab = Lab::as_caller();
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
