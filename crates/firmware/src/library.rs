//! A firmware library: its images, and those of one core gathered by role.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::carve::{self, Getter, NamedBy};
use crate::error::Malformed;
use crate::name::{Core, Name, Region, Variant};
use crate::{Error, published};

const MOST_FILE_BYTES: u64 = 1 << 30;
/// Getters may share bytes, so images may add up to this much more than the file.
const MOST_SHARED_BYTES: u64 = 256 << 20;

/// One of AWS's `libnrtucode` libraries, in any of its three forms. It is only ever read, never loaded.
pub struct Library {
    pub(crate) path: PathBuf,
    file: Vec<u8>,
    pub(crate) getters: Vec<Getter>,
    /// The first getter of each name.
    by_name: BTreeMap<Name, usize>,
}

impl Library {
    /// Reads a shared library, with symbols or stripped, or a static archive.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let file = read(path)?;
        let getters = carve::carve(&file).map_err(|fault| malformed(path, fault))?;
        let limit = file.len() as u64 + MOST_SHARED_BYTES;
        if getters.iter().filter(|getter| getter.place.is_ok()).map(|getter| getter.size).sum::<u64>() > limit {
            return Err(malformed(path, Malformed::Overlapping(limit)));
        }
        let mut library = Self { path: path.into(), file, getters, by_name: BTreeMap::new() };
        for (index, getter) in library.getters.iter().enumerate() {
            if let Some(name) = Name::parse(&getter.name) {
                library.by_name.entry(name).or_insert(index);
            }
        }
        library.name_by_hash();
        Ok(library)
    }

    /// A line for each getter whose image cannot be read. Every report leaves those images out.
    pub fn problems(&self) -> Vec<String> {
        let problem = |getter: &Getter| Some(format!("{}: {}", getter.name, getter.place.as_ref().err()?));
        self.getters.iter().filter_map(problem).collect()
    }

    /// Gives a nameless getter the name of the one published image that it equals.
    fn name_by_hash(&mut self) {
        for index in 0..self.getters.len() {
            let getter = &self.getters[index];
            let Some(bytes) = self.bytes(getter).filter(|_| getter.named_by.is_none()) else { continue };
            let names: Vec<_> = published::matching(getter.size, &sha256(bytes)).map(|image| image.name).collect();
            if let [name] = names[..]
                && *self.by_name.entry(name).or_insert(index) == index
            {
                self.getters[index].name = name.getter();
                self.getters[index].named_by = Some(NamedBy::Hash);
            }
        }
    }

    pub(crate) fn bytes(&self, getter: &Getter) -> Option<&[u8]> {
        getter.place.clone().ok().map(|range| &self.file[range])
    }

    pub(crate) fn cores(&self) -> BTreeSet<Core> {
        self.by_name.keys().map(|name| name.core).collect()
    }

    pub(crate) fn firmware(&self, core: Core) -> Result<Firmware<'_>, Error> {
        let mut variants = BTreeMap::<_, Regions>::new();
        for (name, &index) in self.by_name.iter().filter(|(name, _)| name.core == core) {
            variants.entry(name.variant).or_default().0.insert(name.region, self.bytes(&self.getters[index]));
        }
        if variants.is_empty() {
            return Err(self.lacks(&format!("no firmware for {core}")));
        }
        Ok(Firmware { core, variants })
    }

    /// An error that says what the library lacks, and which cores it has.
    pub(crate) fn lacks(&self, what: &str) -> Error {
        let cores: Vec<_> = self.cores().iter().map(Core::to_string).collect();
        let choices = match cores.is_empty() {
            true => "no getter's name gives a generation and an engine".into(),
            false => format!("the choices are {}", cores.join(", ")),
        };
        Error::Choice(format!("{} has {what}; {choices}", self.path.display()))
    }
}

/// The images of one core.
pub(crate) struct Firmware<'a> {
    pub core: Core,
    pub variants: BTreeMap<Variant, Regions<'a>>,
}

/// The images of one variant; `None` for one that cannot be read.
#[derive(Default)]
pub(crate) struct Regions<'a>(pub BTreeMap<Region, Option<&'a [u8]>>);

impl<'a> Regions<'a> {
    /// The image of a region, unless it is absent, empty or unreadable.
    pub fn get(&self, region: Region) -> Option<&'a [u8]> {
        self.0.get(&region).copied().flatten().filter(|bytes| !bytes.is_empty())
    }

    /// Code lives in IRAM or, where that is empty, in SRAM.
    pub fn code_region(&self) -> Option<Region> {
        [Region::Iram, Region::Sram].into_iter().find(|region| self.get(*region).is_some())
    }

    pub fn images(&self) -> impl Iterator<Item = (Region, &'a [u8])> {
        self.0.keys().filter_map(|&region| Some((region, self.get(region)?)))
    }

    pub fn size(&self) -> u64 {
        self.images().map(|(_, bytes)| bytes.len() as u64).sum()
    }
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let file = File::open(path).map_err(Error::io(path))?;
    let size = file.metadata().map_err(Error::io(path))?.len();
    let mut bytes = Vec::new();
    if size <= MOST_FILE_BYTES {
        bytes.reserve_exact(size as usize);
        file.take(MOST_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(Error::io(path))?;
    }
    match size.max(bytes.len() as u64) > MOST_FILE_BYTES {
        true => Err(malformed(path, Malformed::TooLarge(MOST_FILE_BYTES))),
        false => Ok(bytes),
    }
}

fn malformed(path: &Path, fault: Malformed) -> Error {
    Error::Format { path: path.into(), cause: fault.to_string() }
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}
