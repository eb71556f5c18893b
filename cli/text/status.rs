//! The text of `status`.

use super::Page;
use super::report::seconds;
use itertools::Itertools;
use tracecap_analyzer::Status;
use tracecap_analyzer::report::State;
use tracecap_analyzer::words::count;

const SHOWN_GROUPS: usize = 40;
/// A longer list of ranks, or call, goes on in the next line.
const WIDEST: [usize; 2] = [24, 60];

pub fn status(status: &Status, has_stacks: bool) -> String {
    let (mut page, run) = (Page::default(), &status.run);
    let state = match (run.state, status.quiet_s.filter(|&quiet| quiet >= 1.0)) {
        (State::Running, _) if status.is_untraced => {
            format!("no calls are traced; watched for {}", seconds(run.wall_s))
        }
        (State::Running, Some(quiet)) if status.is_hung => {
            format!("no rank has moved for {}", seconds(quiet))
        }
        (State::Running, Some(quiet)) => {
            format!("no MPI call for {}, and no rank waits for another", seconds(quiet))
        }
        _ => run.ending(),
    };
    page.item("", &format!("{}: {state}", run.name));
    page.line("");
    status
        .nothing_traced
        .iter()
        .for_each(|reason| page.item("", &format!("No process was traced: {reason}.")));
    for finding in &status.findings {
        page.item("", &[&finding.cause].into_iter().chain(&finding.culprit).join(": "));
        page.item("   ", &finding.summary);
        page.item("   You      ", &finding.advice);
        finding.admin_advice.iter().for_each(|advice| page.item("   Admin    ", advice));
        page.line("");
    }
    groups(&mut page, status);
    if has_stacks {
        page.line("");
        page.line(if status.stacks.is_empty() {
            "No stacks: they are taken of ranks that finish no call for a second or more."
        } else {
            "Stacks"
        });
        for line in &status.stacks {
            let ranks = line.ranks.as_ref().map(|ranks| format!("  [{ranks}]")).unwrap_or_default();
            page.line(&format!(
                "{}{} {}{ranks}",
                "  ".repeat(line.depth),
                if line.ranks.is_some() { '+' } else { ' ' },
                line.frame
            ));
        }
    }
    for (label, text) in
        [("Watch out   ", status.remarks.join(" ")), ("Not seen    ", status.not_seen.join("; "))]
    {
        if !text.is_empty() {
            page.line("");
            page.item(label, &text);
        }
    }
    page.finish()
}

fn groups(page: &mut Page, status: &Status) {
    let groups = &status.groups[..status.groups.len().min(SHOWN_GROUPS)];
    let Some(ranks) = groups.iter().map(|group| group.ranks.len().clamp(5, WIDEST[0])).max() else { return };
    let doing = groups.iter().map(|group| group.doing.chars().count().min(WIDEST[1])).max().unwrap_or(0);
    page.line(&format!("{:ranks$}  {:doing$}  {:8}  Waits for", "Ranks", "In", "For"));
    for group in groups {
        let time = if group.for_s > 0.0 { seconds(group.for_s) } else { String::new() };
        page.line(
            format!("{:ranks$}  {:doing$}  {time:8}  {}", group.ranks, group.doing, group.waits_for)
                .trim_end(),
        );
        let indent = " ".repeat(ranks + 4);
        group.kernel.iter().for_each(|kernel| page.item(&indent, kernel));
        group.pending.iter().for_each(|request| page.item(&format!("{indent}pending: "), request));
        if let more @ 1.. = group.all_pending - group.pending.len() {
            page.item(&indent, &format!("and {} in this group", count(more, "more request")));
        }
    }
    if let more @ 1.. = status.groups.len() - groups.len() {
        page.line(&format!("--format json lists {}.", count(more, "more group")));
    }
}
