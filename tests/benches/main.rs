//! Benchmarks beside EZTrace, interleaved in one run. Arguments choose among them by name.

#[path = "../support/mod.rs"]
mod support;

#[path = "../support/scoreboard.rs"]
mod scoreboard;

mod accuracy;
mod capture;
mod spread;
mod transport;

const BENCHMARKS: &[(&str, fn())] = &[
    ("calls", capture::calls),
    ("size", capture::size),
    ("slowdown", capture::slowdown),
    ("reading", capture::reading),
    ("verbs", transport::verbs),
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
