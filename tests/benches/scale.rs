//! Large archives, and many.

use crate::browse::browse;
use crate::generated::{CALLS_A_STEP, Plan};
use crate::spread::{Spread, measure, seconds};
use crate::support::*;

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
        let [(first, memory), (second, _)] = [(); 2]
            .map(|()| measure(&mut lab.command("tracecap report run")))
            .map(|cost| (cost.seconds, cost.megabytes));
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
