//! The strings of a data image, its log lines, and the handler names in those.

use std::collections::BTreeMap;

const SHORTEST: usize = 3;
/// A sequencer's, and a compute core's.
const LOG_PREFIXES: [&str; 2] = ["S: ", "P%i: "];
/// How many printable bytes of other data may stick to the front of a log line.
const MOST_GLUE: usize = 3;

/// The printable runs of `data`. A log line comes without its glue, which changes from build to build.
pub(crate) fn strings(data: &[u8]) -> impl Iterator<Item = &str> {
    let runs = data.split(|byte| !matches!(byte, b' '..=b'~' | b'\t')).filter(|run| run.len() >= SHORTEST);
    runs.filter_map(|run| str::from_utf8(run).ok()).map(|run| {
        let mut tails = (0..=MOST_GLUE).filter_map(|glue| run.get(glue..));
        tails.find(|tail| message(tail).is_some()).unwrap_or(run)
    })
}

/// What a log line says after its prefix.
pub(crate) fn message(string: &str) -> Option<&str> {
    LOG_PREFIXES.iter().find_map(|prefix| string.strip_prefix(prefix))
}

/// Each handler's name, and the offset of the first line that gives it.
pub(crate) fn handlers(data: &[u8]) -> BTreeMap<&str, usize> {
    let mut handlers = BTreeMap::new();
    for line in strings(data) {
        if let Some(name) = message(line).and_then(handler) {
            handlers.entry(name).or_insert(line.as_ptr().addr() - data.as_ptr().addr());
        }
    }
    handlers
}

/// A handler logs its bare name, or its name and then `(MODE)` or ` : micro-op …`.
fn handler(message: &str) -> Option<&str> {
    let end = message.find(|c: char| !c.is_ascii_alphanumeric() && !"_/-".contains(c)).unwrap_or(message.len());
    let (name, rest) = message.split_at(end);
    let mode = rest.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let has_mode =
        mode.is_some_and(|mode| !mode.is_empty() && mode.chars().all(|c| c.is_ascii_uppercase() || c == '_'));
    let is_handler = rest.is_empty() || has_mode || rest.starts_with(" : micro-op");
    (is_handler && name.starts_with(|c: char| c.is_ascii_alphabetic())).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn handlers_are_found_behind_glue_and_before_suffixes() {
        let data = b"TS: Matmul\n\0\x01@PRS: LdTags\n\0S: Seed(SAVE)\n\0S: Mx : micro-op : is_load=%d\n\0\
            P%i: Q7/Op-2\n\0SS: Glued\n\0S: Dispatch opcode=0x%x\n\0S: BEGIN on cayman\n\0S: Fault(0x%x)\n\0\
            S: 4bit\n\0ERRORS: NotALogLine\0S: \n\0";
        assert_eq!(Vec::from_iter(handlers(data).into_keys()), ["Glued", "LdTags", "Matmul", "Mx", "Q7/Op-2", "Seed"]);
        assert_eq!((handlers(data)["Matmul"], handlers(data)["LdTags"]), (1, 16));
    }
}
