//! What is on the screen, and how commands change it.

use crate::keys::Command;
use crate::panes::Pane;
use crate::side::Side;
use crate::{Services, Theme};
use anyhow::Result;
use ratatui::layout::{Position, Rect};
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

pub enum Next {
    GoOn,
    /// The next command depends on what this one makes the screen.
    Draw,
    Suspend,
    Quit,
}

/// A line that is being typed.
pub struct Prompt {
    pub is_query: bool,
    pub text: Vec<char>,
    pub caret: usize,
}

/// What lies under a part of the screen.
#[derive(Clone, Copy)]
pub enum Target {
    Tab(Pane),
    Finding(usize),
    /// A row of the timeline: its name, and its cells.
    Name(usize),
    Cells(usize),
    Overview(u32),
    Result(usize),
}

pub struct App {
    pub sides: Vec<Side>,
    pub focus: usize,
    pub pane: Pane,
    /// The stretch that all panes follow. None is the whole run, however that grows.
    pub stretch: Option<Range<i64>>,
    /// How many columns the timeline had when last drawn.
    pub columns: usize,
    pub prompt: Option<Prompt>,
    pub last_search: String,
    pub shows_help: bool,
    /// An answer to the last key, in place of the hints.
    pub message: Option<String>,
    /// Whether the screen lacks something that is still being worked out.
    pub is_waiting: bool,
    /// Each with the side that it belongs to.
    pub targets: Vec<(Rect, usize, Target)>,
    pub theme: Theme,
    pub services: Services,
}

impl App {
    pub fn new(archives: Vec<PathBuf>, theme: Theme, services: Services) -> Self {
        let (focus, stretch, prompt, last_search, shows_help, message, targets) = Default::default();
        let sides = archives.into_iter().map(Side::open).collect();
        Self {
            sides,
            focus,
            pane: Pane::Home,
            stretch,
            columns: 60,
            prompt,
            last_search,
            shows_help,
            message,
            is_waiting: true,
            targets,
            theme,
            services,
        }
    }

    pub fn side(&mut self) -> &mut Side {
        &mut self.sides[self.focus]
    }

    pub fn wall_ns(&self) -> i64 {
        self.sides
            .iter()
            .filter_map(|side| side.timeline.as_ref())
            .map(|timeline| timeline.wall_ns)
            .max()
            .unwrap_or(1)
    }

    pub fn span(&self) -> Range<i64> {
        self.stretch.clone().unwrap_or(0..self.wall_ns())
    }

    /// Takes what has been worked out in the background.
    pub fn receive(&mut self) -> Result<()> {
        self.sides.iter_mut().try_for_each(|side| side.receive(Duration::ZERO))?;
        self.is_waiting = self.go_on_searching();
        Ok(())
    }

    pub fn show(&mut self, pane: Pane) {
        self.pane = pane;
        self.sides.iter_mut().for_each(|side| side.choices.scroll = 0);
    }

    pub fn apply(&mut self, command: Command) -> Next {
        self.message = None;
        match command {
            Command::Quit => return Next::Quit,
            Command::Suspend => return Next::Suspend,
            _ if std::mem::take(&mut self.shows_help) => {}
            command if self.prompt.is_some() => self.edit(command),
            Command::Help => self.shows_help = true,
            Command::Show(pane) => self.show(pane),
            Command::NextPane(step) => self.show(
                Pane::ALL[(self.pane.place() + Pane::ALL.len()).wrapping_add_signed(step) % Pane::ALL.len()],
            ),
            Command::OtherRun => self.focus = (self.focus + 1) % self.sides.len(),
            Command::Search => self.prompt = Some(Prompt { is_query: false, text: Vec::new(), caret: 0 }),
            Command::EditQuery => {
                let text: Vec<_> = self.side().query.chars().collect();
                (self.pane, self.prompt) =
                    (Pane::Sql, Some(Prompt { is_query: true, caret: text.len(), text }));
            }
            Command::Click(at) => self.click(at),
            command => {
                let repeats = matches!(
                    command,
                    Command::Down(_)
                        | Command::Right(_)
                        | Command::Pan(_)
                        | Command::Zoom(_)
                        | Command::Wheel(..)
                );
                self.navigate(command);
                if repeats {
                    return Next::GoOn;
                }
            }
        }
        if self.prompt.is_some() { Next::GoOn } else { Next::Draw }
    }

    pub fn target_at(&self, at: Position) -> Option<(Rect, usize, Target)> {
        self.targets.iter().find(|(area, ..)| area.contains(at)).copied()
    }

    fn edit(&mut self, command: Command) {
        let Some(Prompt { is_query, text, caret }) = &mut self.prompt else { return };
        match command {
            Command::Type(more) => {
                text.splice(*caret..*caret, more.chars());
                *caret += more.chars().count();
            }
            Command::Erase if *caret > 0 => {
                *caret -= 1;
                text.remove(*caret);
            }
            Command::EraseAll => (*text, *caret) = (Vec::new(), 0),
            Command::Caret(step) => *caret = caret.saturating_add_signed(step).min(text.len()),
            Command::Cancel => self.prompt = None,
            Command::Open => {
                let (is_query, text) = (*is_query, text.iter().collect());
                self.prompt = None;
                if is_query {
                    self.ask(text);
                } else {
                    self.last_search = text;
                    self.navigate(Command::SearchAgain);
                }
            }
            _ => {}
        }
    }

    /// Runs a query on each side.
    pub fn ask(&mut self, query: String) {
        self.pane = Pane::Sql;
        for side in &mut self.sides {
            (side.query, side.choices.result_row, side.choices.result_column) = (query.clone(), 0, 0);
            side.result.clear();
        }
    }
}
