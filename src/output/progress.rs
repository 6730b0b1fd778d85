//! Shows the progress of slow work on standard error, if that is a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressState, ProgressStyle};
use std::fmt;
use std::time::Duration;

const TICK_INTERVAL: Duration = Duration::from_millis(200);

/// Shows `message` with a spinner, until the returned indicator is dropped.
///
/// The indicator adds a count once it is advanced, and the remaining time once it has a length.
pub(crate) fn start_spinner(message: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {msg}{count}")
        .expect("the template is a valid constant")
        .with_key("count", write_count);
    let spinner = ProgressBar::no_length()
        .with_style(style)
        .with_message(message);
    spinner.enable_steady_tick(TICK_INTERVAL);
    spinner.with_finish(ProgressFinish::AndClear)
}

/// Shows `message` with the progress through `step_count` steps, until the result is dropped.
pub(crate) fn start_progress_bar(step_count: usize, message: &'static str) -> ProgressBar {
    let bar = start_spinner(message);
    bar.set_length(step_count as u64);
    bar
}

/// Runs `task` and returns its result, showing `message` with a spinner meanwhile.
pub(crate) fn run_with_spinner<T>(message: &'static str, task: impl FnOnce() -> T) -> T {
    let _spinner = start_spinner(message);
    task()
}

fn write_count(state: &ProgressState, writer: &mut dyn fmt::Write) {
    let position = state.pos();
    if position == 0 {
        return;
    }
    write!(writer, ": {position}").ok();
    if let Some(length) = state.len() {
        write!(writer, " of {length}, {} s left", state.eta().as_secs()).ok();
    }
}
