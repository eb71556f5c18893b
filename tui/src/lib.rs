//! Browses one run, or two side by side, in a terminal.
//!
//! [`keys`] turns input into commands, which change the [`app`] and its [`side`]s. The [`panes`] draw that, with a
//! [`theme`]. All figures come from the analyzer's `Timeline`; whatever takes a while is asked for [`later`], so that
//! every key is answered at once.

mod app;
mod keys;
mod later;
mod navigate;
mod panes;
mod side;
mod terminal;
mod theme;

pub use terminal::restore as restore_terminal;
pub use theme::Theme;

use anyhow::Result;
use app::{App, Next};
use ratatui::crossterm::event;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tracecap_analyzer::Status;
use tracecap_analyzer::timeline::Cancel;

/// A query's result as text.
#[derive(Default)]
pub struct Rows {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<String>>,
    pub is_cut: bool,
}

/// What the executable lends, so that this crate needs no SQL engine and lays out no status of its own.
#[derive(Clone, Copy)]
pub struct Services {
    pub query: fn(&Path, &str, &Cancel) -> Result<Rows>,
    pub status: fn(&Status) -> String,
}

pub fn run(archives: Vec<PathBuf>, theme: Theme, services: Services) -> Result<()> {
    let mut app = App::new(archives, theme, services);
    let mut terminal = terminal::enter()?;
    loop {
        app.receive()?;
        terminal.draw(|frame| panes::draw(&mut app, frame))?;
        // Keys that have queued up are all taken before the next drawing.
        let mut patience = Duration::from_millis(if app.is_waiting { 20 } else { 250 });
        while event::poll(std::mem::take(&mut patience))? {
            match keys::command(&event::read()?, app.prompt.is_some())
                .map_or(Next::GoOn, |command| app.apply(command))
            {
                Next::GoOn => {}
                Next::Draw => break,
                Next::Suspend => terminal = terminal::suspend()?,
                Next::Quit => return Ok(()),
            }
        }
    }
}
