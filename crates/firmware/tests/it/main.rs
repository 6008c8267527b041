//! Tests on libraries that the host's C compiler builds from synthetic images.
#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

mod bad_input;
mod carving;
mod container;
mod generations;
mod image;
mod random;
mod reports;
mod shapes;

use hadal_firmware::Library;
use serde_json::{Value, to_value};

fn diff(library: &Library, old: &str, new: &str) -> Value {
    to_value(library.diff(old.parse().unwrap(), library, new.parse().unwrap()).unwrap()).unwrap()
}

fn inspect(library: &Library, core: &str) -> Value {
    to_value(library.inspect(core.parse().unwrap()).unwrap()).unwrap()
}

fn list(library: &Library) -> Vec<Value> {
    serde_json::from_value(to_value(library.list()).unwrap()).unwrap()
}

/// The one item of an array that has these fields.
fn find<'a>(items: &'a Value, fields: &[(&str, Value)]) -> &'a Value {
    let matches = |item: &&Value| fields.iter().all(|(name, value)| item[name] == *value);
    let found: Vec<_> = items.as_array().unwrap().iter().filter(matches).collect();
    assert_eq!(found.len(), 1, "{fields:?} in {items}");
    found[0]
}

/// Compares parts of a report, each named by a JSON pointer, with their expected values.
macro_rules! check {
    ($report:expr, $($pointer:literal: $value:tt),* $(,)?) => {{
        let report = &$report;
        $(assert_eq!(report.pointer($pointer), Some(&serde_json::json!($value)), $pointer);)*
    }};
}
use check;
