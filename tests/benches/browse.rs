//! The TUI's first screen and keys, in tmux.

use crate::spread::Spread;
use crate::support::*;
use crate::terminal::Terminal;
use std::time::{Duration, Instant};

/// The time until the screen passes a test, with tmux's own delay in it.
fn until(tui: &Terminal, is_there: impl Fn(&str) -> bool) -> f64 {
    let start = Instant::now();
    while !is_there(&tui.screen()) && start.elapsed() < Duration::from_secs(600) {
        std::thread::sleep(Duration::from_millis(if start.elapsed().as_secs() > 1 { 200 } else { 1 }));
    }
    start.elapsed().as_secs_f64()
}

pub fn first_screen(lab: &Lab) -> (Terminal<'_>, f64) {
    let tui = Terminal::open(lab, "sh -c 'echo $$ >pid; exec tracecap tui run'");
    let seconds = until(&tui, |screen| screen.contains("preempted") && !screen.contains("working..."));
    (tui, seconds)
}

pub fn browse(lab: &Lab) {
    let peak = || crate::spread::peak_megabytes(text(&std::fs::read(lab.path("pid")).unwrap()).trim());
    let ((first, making), making_memory) = (first_screen(lab), peak());
    drop(first);
    let ((tui, opening), mut answers, mut settled) = (first_screen(lab), Vec::new(), 0.0);
    for key in "2 + + + 3 4 5 2 + + Down Right + + + + L 3 2 a 1 Enter f b - - a z 6 0 ?".split(' ') {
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
