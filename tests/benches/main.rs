//! Benchmarks beside EZTrace, interleaved in one run. Arguments choose among them by name.

#[path = "../support/mod.rs"]
mod support;

#[path = "../support/generated.rs"]
mod generated;
#[path = "../support/real_programs.rs"]
mod real_programs;
#[path = "../support/scoreboard.rs"]
mod scoreboard;
#[path = "../support/terminal.rs"]
mod terminal;

mod accuracy;
mod baseline;
mod browse;
mod capture;
mod scale;
mod spread;
mod transport;
mod workloads;

const BENCHMARKS: &[(&str, fn())] = &[
    ("calls", capture::calls),
    ("cpu", capture::cpu),
    ("size", capture::size),
    ("slowdown", capture::slowdown),
    ("reading", capture::reading),
    ("verbs", transport::verbs),
    ("scale", scale::scale),
    ("workloads", workloads::workloads),
    ("site", scale::site),
    ("accuracy", accuracy::accuracy),
    ("memory", capture::memory),
];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for (name, benchmark) in
        BENCHMARKS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name))
    {
        println!("\n## {name}\n");
        benchmark();
    }
}
