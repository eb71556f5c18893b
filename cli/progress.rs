//! Shows on a terminal that long work goes on, and how far it has come.

use indicatif::{ProgressBar, ProgressStyle};
use std::sync::Mutex;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

/// Shorter work shows nothing.
const QUIET: Duration = Duration::from_millis(400);
const STEPS: f64 = 1000.0;

/// None where there is no work, or it has begun to print.
static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

pub fn end() {
    BAR.lock().into_iter().filter_map(|mut bar| bar.take()).for_each(|bar| bar.finish_and_clear());
}

fn draw(bar: &ProgressBar) {
    let share = tracecap_analyzer::progress::share().filter(|&share| share < 1.0);
    let template =
        if share.is_some() { "analysing {wide_bar} {percent}% {elapsed}" } else { "working {elapsed}" };
    bar.set_style(ProgressStyle::with_template(template).expect("it is fixed").progress_chars("#>-"));
    bar.set_position(1 + (share.unwrap_or(0.0) * STEPS) as u64);
    bar.tick();
}

/// `work` calls [`end`] before it prints anything.
pub fn showing<T>(work: impl FnOnce() -> T) -> T {
    let (done, ended) = channel::<()>();
    *BAR.lock().expect("no holder panics") = Some(ProgressBar::new(STEPS as u64));
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut patience = QUIET;
            while ended.recv_timeout(std::mem::replace(&mut patience, QUIET / 4))
                == Err(RecvTimeoutError::Timeout)
            {
                BAR.lock().iter().flat_map(|bar| bar.as_ref()).for_each(draw);
            }
            end();
        });
        let _done = done;
        work()
    })
}
