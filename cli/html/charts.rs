//! The analyzer's charts, in plain elements.

use super::{label, words};
use itertools::Itertools;
use tracecap_analyzer::timeline::{Bar, Chart, Figure, Plot};

pub const COLUMNS: usize = 300;
const MOST_BARS: usize = 30;

pub fn draw(chart: &Chart) -> String {
    let figure = match &chart.figure {
        Figure::None => return format!("<p class=hint>{}</p>", words(&chart.title)),
        Figure::Bars { legend, bars } => draw_bars(legend, bars),
        Figure::Plot(plot) => draw_plot(plot),
        Figure::Matrix { labels, cells } => draw_matrix(labels, cells),
    };
    format!("<figure><figcaption>{}</figcaption>{figure}</figure>", words(&chart.title))
}

fn draw_bars(legend: &[&str], bars: &[Bar]) -> String {
    let keys = legend
        .iter()
        .enumerate()
        .map(|(index, name)| format!("<span class=a{index}></span>{name}"))
        .join(" ");
    let row = |bar: &Bar| {
        let parts =
            bar.parts.iter().enumerate().filter(|(_, part)| **part > 0.0).map(|(index, part)| {
                format!("<span class=a{index} style=width:{:.2}%></span>", part * 100.0)
            });
        format!(
            "<tr><th>{}<td class=bar><div><span style=width:{:.2}%></span>{}</div><td>{}",
            label(&bar.label),
            bar.offset * 100.0,
            parts.format(""),
            label(&bar.value)
        )
    };
    let more = Some(bars.len().saturating_sub(MOST_BARS))
        .filter(|&more| more > 0)
        .map(|_| "<p class=hint><code>tracecap tui</code> has more.</p>");
    format!(
        "<p class=legend>{keys}</p><table>{}</table>{}",
        bars.iter().take(MOST_BARS).map(row).join(""),
        more.unwrap_or_default()
    )
}

fn draw_plot(plot: &Plot) -> String {
    let columns = plot
        .columns
        .iter()
        .enumerate()
        .filter_map(|(x, value)| value.map(|value| format!("M{x} 100h1v-{:.1}h-1z", value * 100.0)))
        .join("");
    let failures = plot
        .failures
        .iter()
        .positions(|has_failed| *has_failed)
        .map(|x| format!("M{x} 100h1v-12h-1z"))
        .join("");
    let limit = plot
        .limit
        .map(|limit| format!("<path class=limit d='M0 {:.1}h{COLUMNS}'/>", 100.5 - limit * 100.0))
        .unwrap_or_default();
    let notes = [
        (plot.limit.is_some(), "the dashed line is the limit"),
        (!failures.is_empty(), "short marks are failures"),
    ];
    format!(
        "<p class=hint>top: {}{}</p><svg viewBox='0 0 {COLUMNS} 100' preserveAspectRatio=none class=plot><path d='{columns}'/><path class=failed d='{failures}'/>{limit}</svg>\
         <p class=ends><span>{}</span><span>{}</span></p>",
        label(&plot.top),
        notes.iter().filter(|note| note.0).map(|note| format!("; {}", note.1)).join(""),
        label(&plot.ends[0]),
        label(&plot.ends[1])
    )
}

fn draw_matrix(labels: &[String], cells: &[f64]) -> String {
    let side = labels.len();
    let cell = |(index, share): (usize, &f64)| {
        format!(
            "<rect x={} y={} width=1 height=1 opacity={:.2} />",
            index % side,
            index / side,
            0.15 + 0.85 * share
        )
    };
    let (size, step) = (side as f64 / 22.0, side.div_ceil(8));
    let name = |(index, name): (usize, &String)| {
        let (middle, name) = (index as f64 + 0.5, label(name));
        format!(
            "<text x=-{:.2} y={middle} text-anchor=end>{name}</text><text x={middle} y=-{size:.2} text-anchor=middle>{}</text>",
            size / 2.0,
            name.split('-').next().unwrap_or_default()
        )
    };
    format!(
        "<svg class=matrix viewBox='-{0:.2} -{1:.2} {2:.2} {3:.2}' font-size={size:.3}><rect class=frame width={side} height={side} />{4}{5}</svg>",
        6.0 * size,
        2.0 * size,
        side as f64 + 7.0 * size,
        side as f64 + 3.0 * size,
        cells.iter().enumerate().filter(|(_, share)| **share > 0.0).map(cell).format(""),
        labels.iter().enumerate().step_by(step).map(name).format("")
    )
}
