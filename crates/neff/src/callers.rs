//! Leads from a line inside an installed package, such as AWS's or PyTorch, out to the user's code that called it.

use std::collections::HashMap;
use std::sync::Arc;

use prost::Message;
use serde::Deserialize;

use crate::records::StackFile;
use crate::{Archive, SourceLine, json};

const STACKS: &str = "debug_info/debug_info_stack_frame_index.dbg";
const KERNELS: &str = "kernel_debug_info.json";

/// For each frame of a framework's stacks, the innermost of the user's frames at it or above it. Ids count from 1.
pub(crate) fn of_frames(archive: &Archive) -> Vec<Option<SourceLine>> {
    let index = archive.get(STACKS).and_then(|file| StackFile::decode(file.clone()).ok()?.index).unwrap_or_default();
    let files = Vec::from_iter(index.files.iter().map(|name| Arc::<str>::from(String::from_utf8_lossy(name))));
    let position = |id: u32| (id as usize).wrapping_sub(1);
    let mut callers: Vec<Option<SourceLine>> = Vec::new();
    for frame in &index.frames {
        let own = index.places.get(position(frame.place)).and_then(|place| {
            Some(SourceLine::new(files.get(position(place.file))?.clone(), place.line)).filter(is_users)
        });
        callers.push(own.or_else(|| callers.get(position(frame.parent))?.clone()));
    }
    callers
}

fn is_users(line: &SourceLine) -> bool {
    line.line > 0 && !line.is_installed()
}

#[derive(Deserialize)]
struct Kernels {
    debug_info_files: Vec<Kernel>,
}

#[derive(Deserialize)]
struct Kernel {
    file_name: String,
    kernel_name: Arc<str>,
}

#[derive(Deserialize)]
struct Tree {
    info: Vec<HashMap<String, Node>>,
}

/// A function, a round of a loop or an instruction.
#[derive(Deserialize, Default)]
#[serde(default)]
struct Node {
    name: String,
    line: u32,
    file: Option<Arc<str>>,
    children: Vec<HashMap<String, Node>>,
}

/// By a NKI kernel's name and then by an instruction's.
pub(crate) type Callers = HashMap<Arc<str>, HashMap<String, SourceLine>>;

/// For each instruction that a package's function made, the user's loop or function around the call. The line of the
/// call itself is not recorded.
pub(crate) fn of_instructions(archive: &Archive) -> Callers {
    let (mut callers, listed) = (Callers::new(), json::parse::<Kernels>(archive, KERNELS));
    // A list may name one tree many times.
    let kernels = listed.into_iter().flat_map(|it| it.debug_info_files).map(|it| (it.file_name, it.kernel_name));
    for (member, kernel) in std::collections::BTreeMap::from_iter(kernels) {
        let (found, root) = (callers.entry(kernel.clone()).or_default(), SourceLine::new("".into(), 0));
        for tree in json::parse::<Vec<Tree>>(archive, &member).into_iter().flatten() {
            walk(tree.info, &SourceLine { kernel: Some(kernel.clone()), ..root.clone() }, None, found);
        }
    }
    callers
}

fn walk(
    nodes: Vec<HashMap<String, Node>>,
    around: &SourceLine,
    caller: Option<&SourceLine>,
    found: &mut HashMap<String, SourceLine>,
) {
    for Node { name, line, file, children } in nodes.into_iter().flat_map(HashMap::into_values) {
        let own = SourceLine { file: file.unwrap_or_else(|| around.file.clone()), line, kernel: around.kernel.clone() };
        match caller.filter(|_| !is_users(&own)) {
            Some(caller) if children.is_empty() => drop(found.insert(name, caller.clone())),
            caller => walk(children, &own, caller.or(is_users(&own).then_some(&own)), found),
        }
    }
}
