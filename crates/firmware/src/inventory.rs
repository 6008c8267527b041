//! Lists a library's images, and writes them to files.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use hadal_files::{Batch, Files};
use serde::Serialize;

use crate::carve::{Getter, NamedBy};
use crate::layout::{self, DataHeader};
use crate::library::{Library, sha256};
use crate::name::{Class, Name, Region, Variant};
use crate::{Error, profiler, published};

/// Every getter of a library, in the order of the images. It serialises as an array.
#[derive(Debug, Serialize)]
pub struct Inventory(pub(crate) Vec<Entry>);

#[derive(Debug, Serialize)]
pub(crate) struct Entry {
    pub getter: String,
    pub named_by: Option<NamedBy>,
    pub generation: Option<String>,
    pub class: Option<Class>,
    pub engine: Option<&'static str>,
    pub variant: Option<Variant>,
    pub region: Option<Region>,
    pub kind: Option<&'static str>,
    pub address: Option<u64>,
    pub size: u64,
    pub sha256: Option<String>,
    /// Whether size and hash are those of a published image.
    pub published: bool,
    /// How it compares with what was published under its own name.
    pub against_published: Option<Comparison>,
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Comparison {
    Match,
    /// The size matches, and no hash was published.
    SizeOnly,
    Differs,
}

impl Library {
    /// Lists every getter, with its image's size and hash.
    pub fn list(&self) -> Inventory {
        Inventory(self.getters.iter().map(|getter| entry(getter, self.bytes(getter))).collect())
    }

    /// Writes each non-empty image into `folder`, which is created if absent, and returns the files written.
    pub fn extract(&self, folder: impl AsRef<Path>) -> Result<Vec<PathBuf>, Error> {
        let folder = folder.as_ref();
        let (mut files, mut batch) = (Files::reading([&self.path]), Batch::new());
        let (mut written, mut uses) = (Vec::new(), HashMap::<_, u32>::new());
        for getter in &self.getters {
            let Some(bytes) = self.bytes(getter).filter(|bytes| !bytes.is_empty()) else { continue };
            let stem = file_stem(&getter.name);
            // Some file systems ignore letter case.
            let count = uses.entry(stem.to_lowercase()).and_modify(|count| *count += 1).or_insert(1);
            let name = if *count == 1 { format!("{stem}.bin") } else { format!("{stem}~{count}.bin") };
            batch.write(&files.claim_in(folder, &name)?, |file| file.write_all(bytes))?;
            written.push(folder.join(name));
        }
        batch.commit()?;
        Ok(written)
    }
}

fn entry(getter: &Getter, bytes: Option<&[u8]>) -> Entry {
    let name = Name::parse(&getter.name);
    let sha256 = bytes.map(sha256);
    let against_published = name.and_then(published::named).zip(sha256.as_ref()).map(|(known, hash)| {
        match known.size == getter.size && hash.starts_with(known.hash_prefix) {
            true if known.hash_prefix.is_empty() => Comparison::SizeOnly,
            true => Comparison::Match,
            false => Comparison::Differs,
        }
    });
    Entry {
        getter: getter.name.clone(),
        named_by: getter.named_by,
        generation: name.map(|name| name.core.generation_name()),
        class: name.map(|name| name.core.class),
        engine: name.map(|name| name.core.engine.name()),
        variant: name.map(|name| name.variant),
        region: name.map(|name| name.region),
        kind: bytes.map(kind),
        address: getter.address,
        size: getter.size,
        published: sha256.as_ref().is_some_and(|hash| published::matching(getter.size, hash).next().is_some()),
        against_published,
        sha256,
        error: getter.place.clone().err(),
    }
}

/// What an image is, judged by its bytes alone.
fn kind(bytes: &[u8]) -> &'static str {
    match bytes {
        [] => "empty",
        [0x7f, b'E', b'L', b'F', ..] => "elf",
        [b'{', ..] if bytes.is_ascii() => "json",
        _ if DataHeader::read(bytes).is_some_and(|header| header.magic_matches) => "data",
        _ if layout::is_code(bytes) => "code",
        _ if profiler::is_cam(bytes) => "cam",
        _ if profiler::is_table(bytes) => "table",
        _ => "unknown",
    }
}

/// A getter's name as one harmless component of a path.
fn file_stem(getter: &str) -> String {
    const MOST_BYTES: usize = 200;
    let stem = getter.strip_suffix("_get").unwrap_or(getter);
    let stem = stem.replace(|c: char| c.is_control() || matches!(c, '/' | '\\' | ':' | '~'), "_");
    stem[..stem.floor_char_boundary(MOST_BYTES)].into()
}
