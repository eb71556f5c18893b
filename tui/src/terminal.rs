//! Takes over the terminal, and gives it back.

use anyhow::Result;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{
    DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture,
};
use ratatui::crossterm::{cursor, execute};
use std::io::stdout;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

pub fn enter() -> Result<DefaultTerminal> {
    static HOOK: Once = Once::new();
    IS_TAKEN.store(true, SeqCst);
    let terminal = ratatui::try_init()?;
    execute!(stdout(), EnableMouseCapture, EnableBracketedPaste)?;
    HOOK.call_once(|| {
        let report = std::panic::take_hook();
        // A panic in any thread ends the program, as the screen is gone.
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report(panic);
            tracecap_schemas::scratch::remove_all();
            std::process::exit(101)
        }));
    });
    Ok(terminal)
}

/// Does nothing where the terminal is not ours.
pub fn restore() {
    if IS_TAKEN.swap(false, SeqCst) {
        let _ = execute!(stdout(), DisableMouseCapture, DisableBracketedPaste, cursor::Show);
        let _ = ratatui::try_restore();
    }
}

pub fn suspend() -> Result<DefaultTerminal> {
    restore();
    signal_hook::low_level::raise(signal_hook::consts::SIGTSTP)?;
    enter()
}
