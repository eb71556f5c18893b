//! Every command on large archives and on many, and the TUI's keys.

use crate::generated::{CALLS_A_STEP, Plan};
use crate::spread::{Spread, seconds};
use crate::support::*;
use crate::terminal::Terminal;
use std::process::Command;
use std::time::{Duration, Instant};

/// Seconds, and peak memory in megabytes.
pub fn measure(command: &mut Command) -> (f64, f64) {
    let mut timed = Command::new("/usr/bin/time");
    timed
        .args(["-f", "%M", "-o", "/dev/stderr"])
        .arg(command.get_program())
        .args(command.get_args())
        .current_dir(command.get_current_dir().unwrap());
    timed
        .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .stdout(std::process::Stdio::null());
    let start = Instant::now();
    let said = text(&succeed(&mut timed).stderr);
    (start.elapsed().as_secs_f64(), said.lines().last().unwrap().parse::<f64>().unwrap() / 1e3)
}

fn generate(lab: &Lab, ranks: usize, hosts: usize, calls: usize) -> Plan {
    let plan =
        Plan { ranks, hosts, steps: calls / CALLS_A_STEP / ranks, has_transport: false, ..Plan::default() };
    lab.clear();
    plan.write(&lab.path("run"));
    plan
}

pub fn scale() {
    let lab = Lab::as_caller();
    println!(
        "| Ranks, hosts | Million calls | First `report`, s | ns a call | MB | Second, s |\n|---|---|---|---|---|---|"
    );
    for (ranks, hosts, millions) in [(16, 1, 10), (16, 1, 100), (16, 2, 10), (16_384, 256, 30)] {
        generate(&lab, ranks, hosts, millions * 1_000_000);
        let [(first, memory), (second, _)] =
            [(); 2].map(|()| measure(&mut lab.command("tracecap report run")));
        println!(
            "| {ranks}, {hosts} | {millions} | {first:.2} | {:.0} | {memory:.0} | {second:.3} |",
            first * 1e3 / millions as f64
        );
        if millions == 100 {
            queries(&lab);
            browse(&lab);
        }
    }
    generate(&lab, 4096, 64, 20_000_000);
    browse(&lab);
}

fn queries(lab: &Lab) {
    let start_ns = Plan::default().start_ns;
    let window =
        format!("WHERE start_ns BETWEEN {} AND {}", start_ns + 10_000_000_000, start_ns + 11_000_000_000);
    for (name, filter) in [("a flat profile", ""), ("a time window", &window), ("one rank", "WHERE rank = 3")]
    {
        let query = format!("SELECT function, count(*), sum(duration_ns) FROM mpi_calls {filter} GROUP BY 1");
        let script = format!(
            "import duckdb, time; start = time.time(); duckdb.sql(\"{}\").fetchall(); print('took', time.time() - start)",
            query.replace("mpi_calls", "'run/mpi_calls/*.parquet'")
        );
        let duckdb = || {
            crate::spread::figure(
                &succeed(lab.program(in_repository("target/python/bin/python")).args(["-c", &script])).stdout,
                "took",
            )
        };
        let rounds =
            [(); 3].map(|()| [seconds(|| succeed(lab.command("tracecap sql run -c").arg(&query))), duckdb()]);
        let [ours, theirs] = [0, 1].map(|which| Spread::of(rounds.map(|round| round[which])));
        eprintln!(
            "  sql, {name}: {ours:.3} s, DuckDB {theirs:.3} s, ratio {:.2}",
            ours.median() / theirs.median()
        );
    }
}

/// The time until the screen passes a test, with tmux's own delay in it.
fn until(tui: &Terminal, is_there: impl Fn(&str) -> bool) -> f64 {
    let start = Instant::now();
    while !is_there(&tui.screen()) && start.elapsed() < Duration::from_secs(600) {
        std::thread::sleep(Duration::from_millis(if start.elapsed().as_secs() > 1 { 200 } else { 1 }));
    }
    start.elapsed().as_secs_f64()
}

fn browse(lab: &Lab) {
    let is_home = |screen: &str| screen.contains("preempted") && !screen.contains("working...");
    let open = || Terminal::open(lab, "sh -c 'echo $$ >pid; exec tracecap tui run'");
    let peak = || {
        crate::spread::figure(
            &std::fs::read(format!("/proc/{}/status", text(&std::fs::read(lab.path("pid")).unwrap()).trim()))
                .unwrap(),
            "VmHWM:",
        ) / 1e3
    };
    let first = open();
    let (making, making_memory) = (until(&first, is_home), peak());
    drop(first);
    let tui = open();
    let (opening, mut answers, mut settled) = (until(&tui, is_home), Vec::new(), 0.0);
    for key in "2 + + + 3 4 5 2 + + Down Right + + + + L 3 2 a 1 Enter f b - - - - - z 6 0 ?".split(' ') {
        let before = tui.screen();
        tui.press(key);
        let start = Instant::now();
        answers.push(1e3 * until(&tui, |screen| screen != before || start.elapsed().as_secs() > 2));
        settled = until(&tui, |screen| !screen.contains("working...")).max(settled);
    }
    let cache = crate::spread::figure(
        &[b"=", &succeed(&mut lab.command("du -sm run/cache")).stdout[..]].concat(),
        "=",
    );
    eprintln!(
        "  tui: analysed in {making:.1} s, {making_memory:.0} MB, cache {cache} MB; then first screen {opening:.2} s, keys {:.0} ms, all drawn within {settled:.2} s, {:.0} MB",
        Spread::of(answers),
        peak()
    );
}

/// Each command and format, on a small archive and on a larger one.
pub fn commands() {
    let lab = Lab::as_caller();
    println!("| Command | 30,000 calls, s | 3 million, s |\n|---|---|---|");
    let lines = [
        "report run",
        "report run --format html",
        "status run",
        "compare run run",
        "export run -o out",
        "pack run -o out",
        "pack run --redact -o out",
        "sql run -c SELECT(count(*))FROM\tstalls",
    ];
    let times = [30_000, 3_000_000].map(|calls| {
        generate(&lab, 16, 1, calls);
        lines.map(|line| {
            succeed(&mut lab.command("rm -rf out run/cache"));
            measure(lab.program("tracecap").args(line.split(' '))).0
        })
    });
    lines
        .iter()
        .enumerate()
        .for_each(|(index, line)| println!("| `{line}` | {:.3} | {:.2} |", times[0][index], times[1][index]));
}

pub fn site() {
    let lab = Lab::as_caller();
    (0..1000).for_each(|nth| Plan { steps: 60, ..Plan::default() }.write(&lab.path(&format!("site/{nth}"))));
    for query in [
        "SELECT cause, count(*) FROM findings GROUP BY 1",
        "SELECT kernel, count(*) FROM hosts GROUP BY 1",
        "SELECT mpi_library, count(*) FROM processes GROUP BY 1",
    ] {
        let [first, later @ ..] =
            [(); 4].map(|()| seconds(|| succeed(lab.command("tracecap sql site -c").arg(query))));
        println!("1,000 archives, {query}: first {first:.2} s, then {:.2} s", Spread::of(later));
    }
}
