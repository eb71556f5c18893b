//! Draws the screen: the tabs, each run's pane, and the hints.

mod canvas;
mod charts;
mod home;
mod lanes;
mod sql;
mod timeline;

use crate::app::{App, Target};
use crate::keys::HELP;
use crate::theme::{chosen, faint};
use canvas::{Canvas, line};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use tracecap_analyzer::timeline::{Timeline, Topic};
use tracecap_analyzer::words::{count, seconds};

#[derive(Clone, Copy, PartialEq)]
pub enum Pane {
    Home,
    Timeline,
    Chart(Topic),
    Sql,
    Status,
}

impl Pane {
    pub const ALL: [Self; 10] = {
        let [a, b, c, d, e, f] = Topic::ALL;
        [
            Self::Home,
            Self::Timeline,
            Self::Chart(a),
            Self::Chart(b),
            Self::Chart(c),
            Self::Chart(d),
            Self::Chart(e),
            Self::Chart(f),
            Self::Sql,
            Self::Status,
        ]
    };

    pub fn place(self) -> usize {
        Self::ALL.iter().position(|&pane| pane == self).unwrap_or(0)
    }

    fn hints(self) -> &'static str {
        match self {
            Self::Home => "Enter worst stall  e evidence  Up/Down finding  1-0 panes",
            Self::Timeline => "f follow wait  b back  +/- zoom  a all  Enter open  / find",
            Self::Chart(_) => "Up/Down scroll  +/- zoom  Left/Right pan  a whole run  b back",
            Self::Sql => ": edit  Enter go to the row's moment  Left/Right columns  b back",
            Self::Status => "Up/Down scroll  1-0 panes",
        }
    }
}

const NAMES: [[&str; 10]; 2] = [
    ["Home", "Time", "Profile", "Matrix", "Size", "Conn", "Mem", "Mcast", "SQL", "Status"],
    [
        "Findings",
        "Timeline",
        "Profile",
        "Matrix",
        "Sizes",
        "Connections",
        "Memory",
        "Multicast",
        "SQL",
        "Status",
    ],
];
const LEAST: (u16, u16) = (40, 12);

pub fn draw(app: &mut App, frame: &mut Frame) {
    let (area, span, wall_ns, is_zoomed) = (frame.area(), app.span(), app.wall_ns(), app.stretch.is_some());
    let mut canvas = Canvas {
        screen: frame.buffer_mut(),
        theme: app.theme,
        side: 0,
        targets: Vec::new(),
        is_waiting: app.is_waiting,
        span,
        wall_ns,
    };
    let [tabs, body, foot] =
        Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)]).areas(area);
    if area.width < LEAST.0 || area.height < LEAST.1 {
        canvas.wrapped(area, "Enlarge the window to 80x24, or press q.", Style::new());
        return;
    }
    draw_tabs(&mut canvas, tabs, app.pane);
    let (pane, services, sides) = (app.pane, app.services, app.sides.len());
    let areas = Layout::horizontal(vec![Constraint::Fill(1); sides]).spacing(1).split(body);
    for (index, (side, &area)) in app.sides.iter_mut().zip(&*areas).enumerate().filter(|_| !app.shows_help) {
        let ([title, area], is_focused) =
            (Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(area), index == app.focus);
        canvas.side = index;
        let Some(timeline) = side.timeline.clone() else {
            draw_progress(&mut canvas, title, &side.path.to_string_lossy());
            continue;
        };
        let stretch = (is_zoomed && pane != Pane::Home).then(|| {
            format!(
                "{} from {}; ",
                seconds((canvas.span.end - canvas.span.start) as f64),
                seconds(canvas.span.start as f64)
            )
        });
        let mark = if sides > 1 && is_focused { "> " } else { "" };
        canvas.text(
            title,
            &format!(
                "{mark}{}: {}{}",
                timeline.analysis.report.run.name,
                stretch.unwrap_or_default(),
                heading(&timeline)
            ),
            Style::new().bold(),
        );
        match pane {
            Pane::Home => home::draw(&mut canvas, area, side, &timeline),
            Pane::Timeline => app.columns = timeline::draw(&mut canvas, area, side, &timeline),
            Pane::Chart(topic) => charts::draw(&mut canvas, area, side, &timeline, topic),
            Pane::Sql => sql::draw(
                &mut canvas,
                area,
                side,
                &timeline,
                services,
                app.prompt.as_ref().filter(|prompt| prompt.is_query && is_focused),
            ),
            Pane::Status => {
                canvas.scrolled(area, &(services.status)(&timeline.analysis.status), &mut side.choices.scroll)
            }
        }
    }
    if app.shows_help {
        for ((keys, meaning), row) in HELP.iter().zip(1..) {
            canvas.text(line(body, row), &format!("  {keys:17}{meaning}"), Style::new());
        }
    }
    let (hints, style) = match (&app.prompt, &app.message) {
        (Some(prompt), _) if prompt.is_query => ("Enter run  Esc cancel  Ctrl-U clear".into(), faint()),
        (Some(prompt), _) => (
            format!("Find a rank, host, call or cause: {}_", prompt.text.iter().collect::<String>()),
            Style::new(),
        ),
        (_, Some(message)) => (message.clone(), Style::new().bold()),
        _ if app.shows_help => ("Any key closes this.".into(), faint()),
        _ => (
            format!("? help  q quit  {}{}", if sides > 1 { "o other run  " } else { "" }, pane.hints()),
            faint(),
        ),
    };
    canvas.text(foot, &hints, style);
    if canvas.is_waiting {
        canvas.text(Rect { x: foot.right() - 11, width: 11, ..foot }, " working...", chosen());
    }
    (app.is_waiting, app.targets) = (canvas.is_waiting, canvas.targets);
    app.theme.finish(frame.buffer_mut());
}

fn draw_tabs(canvas: &mut Canvas, area: Rect, shown: Pane) {
    let mut x = area.x;
    for (index, (pane, name)) in Pane::ALL.into_iter().zip(NAMES[usize::from(area.width >= 110)]).enumerate()
    {
        let text = format!("{} {name}", (index + 1) % 10);
        let tab = Rect { x, width: text.len() as u16, ..area }.intersection(area);
        canvas.text(tab, &text, if pane == shown { chosen() } else { Style::new() });
        canvas.targets.push((tab, 0, Target::Tab(pane)));
        x += text.len() as u16 + 1 + u16::from(area.width >= 110);
    }
}

fn heading(timeline: &Timeline) -> String {
    let (report, run) = (&timeline.analysis.report, &timeline.analysis.report.run);
    let who = if run.ranks > 0 { count(run.ranks, "rank") } else { count(run.processes, "process") };
    let damage = if timeline.is_damaged() {
        "; ITS CACHE IS DAMAGED, open it again"
    } else if report.damage.is_empty() {
        ""
    } else {
        "; DAMAGED"
    };
    format!("{who} on {}, {}{damage}", count(run.hosts, "host"), run.ending())
}

fn draw_progress(canvas: &mut Canvas, area: Rect, name: &str) {
    let share = tracecap_analyzer::progress::share().unwrap_or(0.0);
    canvas.is_waiting = true;
    canvas.text(area, &format!("Analysing {name}, once: {:.0}%", share * 100.0), Style::new().bold());
    let done = (f64::from(area.width) * share) as usize;
    let bar = (0..area.width.into())
        .map(|column| canvas.theme.part(if column < done { 0 } else { 2 }))
        .collect::<Vec<_>>();
    canvas.cells(Rect { y: area.y + 2, ..area }, bar);
}
