//! What each key means.

use crate::panes::Pane;
use ratatui::crossterm::event::{Event, KeyCode, KeyEventKind, KeyModifiers, MouseButton, MouseEventKind};
use ratatui::layout::Position;

pub enum Command {
    Quit,
    Suspend,
    Help,
    Show(Pane),
    NextPane(isize),
    OtherRun,
    /// By rows, and by columns.
    Down(isize),
    Right(i64),
    Pan(i64),
    Zoom(f64),
    WholeRun,
    ZoomToItem,
    NextItem(bool),
    Open,
    Fold,
    Follow,
    Matching,
    Back,
    Evidence,
    Search,
    SearchAgain,
    EditQuery,
    Click(Position),
    Wheel(Position, isize),
    Type(String),
    Erase,
    EraseAll,
    Caret(isize),
    Cancel,
}

pub const HELP: &[(&str, &str)] = &[
    ("1-9 0, Tab", "choose a pane; all follow the timeline's stretch"),
    ("Up Down, k j", "choose a finding or a row; PgUp PgDn, g G go further"),
    ("Enter", "go to a finding's worst stall, or to a result row's moment"),
    ("Enter, Space", "open a host into CPUs, a rank into threads and transport"),
    ("e", "the finding's evidence, in SQL"),
    ("Left Right, h l", "move the cursor; H L by half a screen"),
    ("+ -", "zoom in and out; c fits the selected call, a the whole run"),
    (", .", "the previous and the next call"),
    ("f", "follow a wait, again and again, to its first cause"),
    ("m", "the matching call"),
    ("b, Backspace", "go back"),
    ("z", "fold all ranks onto the screen, or unfold them"),
    ("/, n", "find a rank, host, call or cause; find the next"),
    (":", "edit the query; :from and :to stand for the stretch"),
    ("o", "the other run, where there are two"),
    ("Mouse", "a click selects, the wheel zooms or scrolls"),
    ("q, Ctrl-C", "quit"),
];

const FAR: isize = 1 << 30;

pub fn command(event: &Event, is_typing: bool) -> Option<Command> {
    use {Command::*, KeyCode as Key};
    let key = match event {
        Event::Key(key) if key.kind != KeyEventKind::Release => key,
        Event::Paste(text) if is_typing => return Some(Type(text.replace(char::is_control, " "))),
        Event::Mouse(mouse) => {
            let at = Position::new(mouse.column, mouse.row);
            return match mouse.kind {
                MouseEventKind::Down(MouseButton::Left) => Some(Click(at)),
                MouseEventKind::ScrollUp => Some(Wheel(at, -1)),
                MouseEventKind::ScrollDown => Some(Wheel(at, 1)),
                _ => None,
            };
        }
        _ => return None,
    };
    Some(match (key.code, key.modifiers.contains(KeyModifiers::CONTROL), is_typing) {
        (Key::Char('c'), true, false) => Quit,
        (Key::Char('z'), true, _) => Suspend,
        (Key::Char('c'), true, true) | (Key::Esc, ..) => Cancel,
        (Key::Char('u'), true, true) => EraseAll,
        (Key::Enter, ..) => Open,
        (Key::Backspace, _, true) | (Key::Char('h'), true, true) => Erase,
        (Key::Left, _, true) => Caret(-1),
        (Key::Right, _, true) => Caret(1),
        (Key::Home, _, true) => Caret(-FAR),
        (Key::End, _, true) => Caret(FAR),
        (Key::Char(letter), false, true) => Type(letter.into()),
        (_, true, _) | (.., true) => return None,
        (code, ..) => match code {
            Key::Char('q') => Quit,
            Key::Char('?') | Key::F(1) => Help,
            Key::Char(digit @ '0'..='9') => Show(Pane::ALL[(digit as usize - '0' as usize + 9) % 10]),
            Key::Tab => NextPane(1),
            Key::BackTab => NextPane(-1),
            Key::Char('o') => OtherRun,
            Key::Up | Key::Char('k') => Down(-1),
            Key::Down | Key::Char('j') => Down(1),
            Key::PageUp => Down(-15),
            Key::PageDown => Down(15),
            Key::Home | Key::Char('g') => Down(-FAR),
            Key::End | Key::Char('G') => Down(FAR),
            Key::Left | Key::Char('h') => Right(-1),
            Key::Right | Key::Char('l') => Right(1),
            Key::Char('H') => Pan(-1),
            Key::Char('L') => Pan(1),
            Key::Char('+' | '=') => Zoom(0.4),
            Key::Char('-' | '_') => Zoom(2.5),
            Key::Char('a') => WholeRun,
            Key::Char('c') => ZoomToItem,
            Key::Char(',') => NextItem(false),
            Key::Char('.') => NextItem(true),
            Key::Char(' ') => Open,
            Key::Char('z') => Fold,
            Key::Char('f') => Follow,
            Key::Char('m') => Matching,
            Key::Char('b') | Key::Backspace => Back,
            Key::Char('e') => Evidence,
            Key::Char('/') => Search,
            Key::Char('n') => SearchAgain,
            Key::Char(':') => EditQuery,
            _ => return None,
        },
    })
}
