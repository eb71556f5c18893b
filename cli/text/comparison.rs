//! The text of `compare`.

use super::Page;
use super::report::{add_finding, seconds};
use itertools::Itertools;
use tracecap_analyzer::compare::{Comparison, Difference};
use tracecap_analyzer::words::count;

const SHOWN_CHANGES: usize = 15;

pub fn signed(difference: &Difference) -> String {
    let change = difference.other_s - difference.base_s;
    format!("{}{}", if change < 0.0 { '-' } else { '+' }, seconds(change.abs()))
}

pub fn wall_times(comparison: &Comparison) -> String {
    let Comparison { wall, runs, .. } = comparison;
    let noise = match comparison.repeats {
        0 => "assumed; list repeats of the base after it to measure that".into(),
        repeats => format!("measured over {}", count(repeats + 1, "run")),
    };
    let verdict = if wall.within_noise { "within" } else { "beyond" };
    let (base, last, ratio) = (&runs[0].name, &runs[runs.len() - 1].name, wall.other_s / wall.base_s);
    format!(
        "{last} against {base}: {} ({ratio:.2}x), {verdict} the noise of {} ({noise}).",
        signed(wall),
        seconds(comparison.noise_s)
    )
}

pub fn differences(comparison: &Comparison) -> [(&'static str, &Vec<Difference>); 5] {
    [
        ("Causes", &comparison.by_cause),
        ("Time", &comparison.by_activity),
        ("Functions", &comparison.by_function),
        ("Calls", &comparison.by_call),
        ("Sizes", &comparison.by_size),
    ]
}

pub fn comparison(comparison: &Comparison) -> String {
    let mut page = Page::default();
    for run in &comparison.runs {
        page.item("", &format!("{}: {}, {}", run.name, count(run.ranks, "rank"), seconds(run.wall_s)));
    }
    page.line("");
    page.item("", &wall_times(comparison));
    page.line("");
    for (finding, number) in comparison.findings.iter().zip(1..) {
        add_finding(&mut page, number, finding, comparison.wall.other_s);
    }
    for (label, differences) in differences(comparison) {
        let real = differences.iter().filter(|difference| !difference.within_noise).take(4);
        let shown = real.map(|difference| format!("{} {}", difference.name, signed(difference))).join("; ");
        page.item(&format!("{label:12}"), if shown.is_empty() { "all within the noise" } else { &shown });
    }
    let value = |value: &Option<String>| value.clone().unwrap_or_else(|| "(none)".into());
    let changes = comparison
        .changes
        .iter()
        .map(|change| format!("{}: {} -> {}", change.name, value(&change.base), value(&change.other)));
    let more = comparison.changes.len().saturating_sub(SHOWN_CHANGES);
    let rest = (more > 0)
        .then(|| format!("--format json lists {more} more"))
        .or(comparison.changes.is_empty().then(|| "the same".into()));
    for (change, index) in changes.take(SHOWN_CHANGES).chain(rest).zip(0..) {
        page.item(&format!("{:12}", if index == 0 { "Set-up" } else { "" }), &change);
    }
    comparison.remarks.iter().for_each(|remark| page.item("In the base ", remark));
    page.finish()
}
