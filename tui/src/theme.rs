//! How things look. Only the terminal's 16 colours are used, on its own background, and no meaning rests on colour
//! alone: each activity has a shape or a letter.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Style};
use tracecap_analyzer::timeline::{Activity, Shade};

#[derive(Clone, Copy)]
pub struct Theme {
    pub has_colour: bool,
    pub has_unicode: bool,
}

const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub fn colour(activity: Activity) -> Color {
    [Color::Blue, Color::Cyan, Color::Yellow, Color::Red, Color::Magenta, Color::Green, Color::Green]
        [activity as usize]
}

impl Theme {
    pub fn from_environment() -> Self {
        let set = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let locale =
            ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(set).unwrap_or_default().to_lowercase();
        Self { has_colour: set("NO_COLOR").is_none(), has_unicode: locale.replace('-', "").contains("utf8") }
    }

    pub fn either(self, unicode: char, ascii: char) -> char {
        if self.has_unicode { unicode } else { ascii }
    }

    /// A cell that is filled from below.
    pub fn level(self, eighths: usize) -> char {
        self.either(EIGHTHS[eighths.min(8)], [' ', '_', '_', '+', '+', '+', '#', '#', '#'][eighths.min(8)])
    }

    /// The nth part of a bar.
    pub fn part(self, index: usize) -> (char, Style) {
        self.shade(Shade {
            computing: if index == 0 { 8 } else { 0 },
            activity: Activity::ALL[index.clamp(1, 2)],
            is_marked: false,
            is_most: true,
        })
    }

    pub fn shade(self, shade: Shade) -> (char, Style) {
        let style = Style::new().fg(colour(shade.activity));
        match shade {
            Shade { is_marked: true, activity, is_most, .. } => {
                let letter = activity.name().chars().next().unwrap_or('!');
                (if is_most { letter.to_ascii_uppercase() } else { letter }, style.reversed().bold())
            }
            Shade { computing: 0, activity: Activity::Moving, .. } => (self.either('▒', '='), style),
            Shade { computing: 0, .. } => (self.either('░', '.'), style),
            Shade { computing, .. } => {
                let filled = Style::new().fg(colour(Activity::Computing));
                (
                    self.level(computing.into()),
                    if self.has_unicode && computing < 8 {
                        filled.bg(colour(shade.activity))
                    } else {
                        filled
                    },
                )
            }
        }
    }

    /// Takes out of a finished screen what the terminal is not to get.
    pub fn finish(self, screen: &mut Buffer) {
        for cell in &mut screen.content {
            if !self.has_colour {
                (cell.fg, cell.bg) = (Color::Reset, Color::Reset);
            }
            if !self.has_unicode && !cell.symbol().is_ascii() {
                cell.set_char('?');
            }
        }
    }
}

pub fn faint() -> Style {
    Style::new().dim()
}

pub fn chosen() -> Style {
    Style::new().reversed()
}
