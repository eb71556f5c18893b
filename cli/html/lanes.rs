//! A timeline's cells, for the page's script to draw and zoom.

use super::label;
use itertools::Itertools;
use std::ops::Range;
use tracecap_analyzer::timeline::{Activity, Cancel, LaneId, Shade, Timeline};

const MOST_ROWS: usize = 64;
/// The cells on the page, and those that are worked out before they are folded.
const MOST_CELLS: usize = 1 << 20;
const MOST_UNFOLDED: usize = 1 << 22;
const MOST_COLUMNS: usize = 1 << 17;

/// `0` to `8` are eighths of computing beside moving data, and `a` to `i` beside waiting. A capital is a marked activity.
fn letter(shade: Option<(Shade, usize)>) -> char {
    match shade.map(|(shade, _)| shade) {
        None => '.',
        Some(Shade { is_marked: true, activity, .. }) => (b'A' + activity as u8).into(),
        Some(Shade { activity: Activity::Moving, computing, .. }) => (b'0' + computing).into(),
        Some(Shade { computing, .. }) => (b'a' + computing).into(),
    }
}

pub fn draw(timeline: &Timeline, lanes: &[LaneId], span: &Range<i64>) -> String {
    let rows = timeline.fold(lanes, MOST_ROWS);
    let columns =
        (MOST_CELLS / rows.len().max(1)).min(MOST_UNFOLDED / lanes.len().max(1)).clamp(64, MOST_COLUMNS);
    let grid =
        timeline.grid(&rows, span, columns, Some(&Cancel::default())).map(|grid| grid.0).unwrap_or_default();
    let row = |(lanes, cells): (&Vec<LaneId>, Vec<_>)| {
        let name = format!(
            "{} {}",
            timeline.row_name(lanes),
            timeline.hosts[timeline.lanes[lanes[0] as usize].host]
        );
        format!("<i data-name=\"{}\">{}</i>", label(&name), cells.into_iter().map(letter).collect::<String>())
    };
    let legend = Activity::ALL
        .iter()
        .map(|activity| format!("<span class=a{}></span>{}", *activity as u8, activity.name()))
        .join(" ");
    format!(
        "<div class=lanes data-from={} data-to={}><canvas tabindex=0></canvas><div hidden>{}</div><p class=legend>{legend}</p>\
         <p class=hint><button>Whole run</button> Drag to pan; the wheel, a double click, + and - zoom. <output></output></p></div>",
        span.start as f64 / 1e9,
        span.end as f64 / 1e9,
        rows.iter().zip(grid).map(row).join("\n")
    )
}
