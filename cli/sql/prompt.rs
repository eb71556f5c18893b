//! The SQL prompt.

use crate::{complain, output};
use anyhow::Result;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::{FileHistory, History};
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Editor, Helper, Highlighter, Hinter};
use std::path::PathBuf;
use std::process::ExitCode;

const KEYWORDS: &str = "AND BETWEEN BY DESC DESCRIBE DISTINCT EXPLAIN FROM GROUP HAVING JOIN LIKE LIMIT NULL ORDER SELECT SHOW TABLES USING WHERE WITH";

#[derive(Helper, Highlighter, Hinter)]
struct Words(Vec<&'static str>);

fn is_farewell(text: &str) -> bool {
    ["exit", "quit", "\\q"].contains(&text.trim().trim_end_matches(';').to_lowercase().as_str())
}

impl Completer for Words {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        at: usize,
        _: &rustyline::Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let start = line[..at].trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_').len();
        let fitting = self.0.iter().filter(|word| {
            word.get(..at - start).is_some_and(|begins| begins.eq_ignore_ascii_case(&line[start..at]))
        });
        Ok((start, fitting.map(|word| word.to_string()).collect()))
    }
}

impl Validator for Words {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let text = context.input().trim();
        Ok(if text.is_empty() || text.ends_with(';') || is_farewell(text) {
            ValidationResult::Valid(None)
        } else {
            ValidationResult::Incomplete
        })
    }
}

fn history_file() -> Option<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".local/state")))?;
    std::fs::create_dir_all(state.join("tracecap")).ok().map(|()| state.join("tracecap/history"))
}

/// An editor keeps SIGINT to itself for as long as it lives, so each query gets its own.
fn read_query(config: &Config, history: &mut FileHistory) -> rustyline::Result<String> {
    let mut editor = Editor::with_history(config.clone(), std::mem::take(history))?;
    editor.set_helper(Some(Words(tracecap_sql::names().into_iter().chain(KEYWORDS.split(' ')).collect())));
    let query = editor.readline("sql> ");
    *history = std::mem::take(editor.history_mut());
    query
}

pub fn run(answer: impl Fn(&str, &dyn Fn() -> bool) -> Result<ExitCode>) -> Result<ExitCode> {
    eprintln!(
        "End each query with `;`. Try `SHOW TABLES;`. Tab completes, Ctrl-C stops a query, and Ctrl-D leaves."
    );
    let config = Config::builder()
        .auto_add_history(true)
        .completion_type(CompletionType::List)
        .max_history_size(1000)?
        .build();
    let (mut history, file) = (FileHistory::with_config(&config), history_file());
    // The prompt works without a file.
    let _ = file.as_ref().map(|file| history.load(file));
    loop {
        match read_query(&config, &mut history) {
            Ok(query) if is_farewell(&query) => return Ok(ExitCode::SUCCESS),
            Ok(query) if !query.trim().is_empty() => {
                let _ = file.as_ref().map(|file| history.append(file));
                output::catching_ctrl_c(|was_pressed| answer(&query, was_pressed))
                    .err()
                    .iter()
                    .for_each(|error| complain(error));
            }
            Ok(_) | Err(ReadlineError::Interrupted) => {}
            Err(ReadlineError::Eof) => return Ok(ExitCode::SUCCESS),
            Err(error) => return Err(error.into()),
        }
    }
}
