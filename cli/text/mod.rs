//! Text for a terminal.

mod comparison;
mod report;
mod status;

pub use comparison::{comparison, differences, signed, wall_times};
pub use report::{heading, overview, report, seconds};
pub use status::status;

use std::path::Path;
use textwrap::{Options, WordSeparator, WordSplitter};
use tracecap_schemas::printable;

const WIDTH: usize = 100;

/// Wrapped lines, in which nothing from a trace can act as a control sequence.
#[derive(Default)]
pub struct Page(String);

impl Page {
    /// Adds `text` behind `label`, and goes on below it.
    pub fn item(&mut self, label: &str, text: &str) {
        let indent = " ".repeat(label.chars().count());
        let options = Options::new(WIDTH).initial_indent(label).subsequent_indent(&indent).break_words(false);
        let options =
            options.word_separator(WordSeparator::AsciiSpace).word_splitter(WordSplitter::NoHyphenation);
        self.0 += &(textwrap::fill(&printable(text), options) + "\n");
    }

    /// Adds a line that is not wrapped, such as a command to copy.
    pub fn line(&mut self, text: &str) {
        self.0 += &(printable(text) + "\n");
    }

    pub fn finish(self) -> String {
        self.0
    }
}

pub fn shell_word(path: &Path) -> String {
    let path = path.to_string_lossy();
    shlex::try_quote(&path).map_or_else(|_| path.to_string(), Into::into)
}
