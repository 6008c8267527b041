//! A bar on standard error, when that is a terminal and the run is long.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A shorter run shows nothing.
const PATIENCE: Duration = Duration::from_millis(400);
const STEPS: u64 = 1000;

/// Shows how much is done, from 0 to 1, until it is dropped. It always says to go on.
pub fn bar() -> impl FnMut(f64) -> bool {
    let (started, mut bar) = (Instant::now(), None);
    move |done| {
        if started.elapsed() > PATIENCE {
            bar.get_or_insert_with(|| new_bar(started)).set_position((done * STEPS as f64) as u64);
        }
        true
    }
}

fn new_bar(started: Instant) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {percent:>3}%  {elapsed}").expect("the template is valid");
    ProgressBar::new(STEPS).with_style(style).with_elapsed(started.elapsed()).with_finish(ProgressFinish::AndClear)
}
