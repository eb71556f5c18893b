//! Every command and format, on small and large traces of very different programs.

use crate::browse;
use crate::spread::{figure, measure};
use crate::support::*;
use itertools::Itertools;

/// Each with its name in the table. All run on an archive that nothing has analysed yet.
const COMMANDS: [(&str, &str); 9] = [
    ("report", "report run"),
    ("JSON", "report run --format json"),
    ("HTML", "report run --format html"),
    ("status", "status run"),
    ("compare", "compare run run"),
    ("sql", "sql run -c SELECT(count(*))FROM\tmessages"),
    ("export", "export run -o out"),
    ("pack", "pack run -o out"),
    ("redact", "pack run --redact -o out"),
];

pub fn workloads() {
    let (lab, mpi) = (Lab::as_caller(), Mpi::OpenMpi);
    lab.build_with("mpif90.openmpi", "tests/programs/workloads.F90");
    std::fs::rename(lab.path("workloads"), lab.path("fortran")).unwrap();
    lab.build_with("mpicc.openmpi -pthread", "tests/programs/workloads.c");
    lab.take_in("tests/programs/workloads.py");
    let in_c = ["threads", "polling", "waitall", "wildcards", "alltoall", "communicators"];
    let programs = in_c.map(|mode| (mode, mpi.run(2, &format!("./workloads {mode}")))).into_iter().chain([
        ("Fortran", mpi.run(2, "./fortran")),
        ("Python", mpi.run(2, "/usr/bin/python3 workloads.py calls")),
        ("connections", "/usr/bin/python3 workloads.py connections".into()),
        ("registrations", lab.build_on_fake_verbs("-Wl,-soname,libibverbs.so.1") + " storm"),
    ]);
    let names = COMMANDS.iter().map(|(name, _)| name).join(" | ");
    println!(
        "Seconds.\n\n| Program | Rounds | Loop | Traced | {names} | tui | Most MB |\n|{}",
        "---|".repeat(COMMANDS.len() + 6)
    );
    for ((name, program), rounds) in programs.cartesian_product([10, 1000]) {
        let line = format!("{program} {rounds}");
        lab.clear();
        let [untraced, traced] = [line.clone(), format!("tracecap run --no-report -o run -- {line}")]
            .map(|line| figure(&succeed(&mut lab.command(&line)).stdout, "loop_s="));
        let forget = || succeed(&mut lab.command("rm -rf out run/cache"));
        let costs =
            COMMANDS.map(|(_, line)| (forget(), measure(lab.program("tracecap").args(line.split(' ')))).1);
        forget();
        println!(
            "| {name} | {rounds} | {untraced:.3} | {traced:.3} | {:.2} | {:.2} | {:.0} |",
            costs.iter().map(|cost| cost.seconds).format(" | "),
            browse::first_screen(&lab).1,
            costs.iter().map(|cost| cost.megabytes).fold(0.0, f64::max),
        );
    }
}
