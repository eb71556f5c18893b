//! A real terminal, in tmux.
#![allow(dead_code, reason = "each test program uses a part")]

use crate::support::*;
use std::time::{Duration, Instant};

pub struct Terminal<'a>(&'a Lab);

impl<'a> Terminal<'a> {
    /// Runs a shell line at 80x24.
    pub fn open(lab: &'a Lab, line: &str) -> Self {
        let terminal = Self(lab);
        let _ = std::fs::remove_file(lab.path("tmux"));
        terminal.tmux(&[
            "new-session",
            "-d",
            "-x",
            "80",
            "-y",
            "24",
            &format!("{line}; echo ended with $?; exec sleep 600"),
        ]);
        terminal
    }

    pub fn tmux(&self, words: &[&str]) -> String {
        text(
            &succeed(
                self.0
                    .command("tmux -u -f /dev/null -S tmux")
                    .env("LANG", "C.UTF-8")
                    .env("SHELL", "/bin/sh")
                    .args(words),
            )
            .stdout,
        )
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    /// Keys by tmux's names, with spaces between them.
    pub fn press(&self, keys: &str) -> &Self {
        self.tmux(&["send-keys"].into_iter().chain(keys.split(' ')).collect::<Vec<_>>());
        self
    }

    pub fn write(&self, text: &str) -> &Self {
        // tmux takes a final semicolon for its own.
        self.tmux(&[
            "send-keys",
            "-l",
            &text.strip_suffix(';').map_or(text.into(), |rest| format!("{rest}\\;")),
        ]);
        self
    }

    /// The screen, once it has all of `phrases` and nothing is pending.
    #[track_caller]
    pub fn shows(&self, phrases: &[&str]) -> String {
        let (start, mut before) = (Instant::now(), String::new());
        loop {
            let screen = self.screen();
            if screen == before
                && !screen.contains("working...")
                && phrases.iter().all(|phrase| screen.contains(phrase))
            {
                return screen;
            }
            assert!(start.elapsed() < Duration::from_secs(40), "not all of {phrases:?} on:\n{screen}");
            before = screen;
            std::thread::sleep(Duration::from_millis(40));
        }
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        outcome(&mut self.0.command("tmux -S tmux kill-server"));
    }
}
