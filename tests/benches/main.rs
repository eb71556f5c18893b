//! Benchmarks beside EZTrace, interleaved in one run. Arguments choose among them by name.

#[path = "../support/mod.rs"]
mod support;

#[path = "../support/generated.rs"]
mod generated;
#[path = "../support/scoreboard.rs"]
mod scoreboard;
#[path = "../support/terminal.rs"]
mod terminal;

mod accuracy;
mod capture;
mod scale;
mod spread;
mod transport;

const BENCHMARKS: &[(&str, fn())] = &[
    ("calls", capture::calls),
    ("size", capture::size),
    ("slowdown", capture::slowdown),
    ("reading", capture::reading),
    ("verbs", transport::verbs),
    ("scale", scale::scale),
    ("commands", scale::commands),
    ("site", scale::site),
    ("accuracy", accuracy::accuracy),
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
