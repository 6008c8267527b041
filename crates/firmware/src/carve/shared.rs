//! The getters of a shared library, with or without symbols.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::{HashSet, HashSetExt};

use super::elf::{Elf, Memory, Segment};
use super::stub::{self, Source, Stub};
use super::{Getter, NOT_A_STUB, NamedBy, part, resolver};
use crate::error::Malformed;
use crate::name::Name;

/// A getter's code, with its addresses worked out.
#[derive(Clone, Copy)]
pub(super) struct Placed {
    /// The address of its `ret`.
    end: u64,
    image: u64,
    size: u64,
}

impl Placed {
    pub fn at(memory: &Memory, address: u64) -> Option<Self> {
        let (segment, offset) = memory.locate(address)?;
        Some(Self::new(memory, segment, stub::parse(&memory.file[segment.range.clone()], offset)?))
    }

    fn new(memory: &Memory, segment: &Segment, stub: Stub) -> Self {
        let relative = segment.address.wrapping_add(stub.field as u64 + 4).wrapping_add_signed(stub.value.into());
        let image = match stub.source {
            Source::Relative => relative,
            Source::Indirect => memory.word(relative),
            Source::Absolute => stub.value as u64,
        };
        Self { end: segment.address.wrapping_add(stub.end as u64), image, size: stub.size }
    }

    fn getter(self, memory: &Memory, name: String, named_by: Option<NamedBy>) -> Getter {
        let Self { image, size, .. } = self;
        let place = part(&memory.rest(image).unwrap_or_default(), 0, size)
            .ok_or_else(|| format!("it points outside the file: {size:#x} bytes at {image:#x}"));
        Getter { name, named_by, address: Some(image), size, place }
    }
}

pub(super) fn getters(elf: &Elf) -> Result<Vec<Getter>, Malformed> {
    let memory = Memory::new(elf)?;
    let mut getters = Vec::new();
    // The stubs that a symbol accounts for, be they getters or not, and those that a getter's symbol names.
    let (mut claimed, mut named) = (HashSet::new(), HashSet::new());
    let mut seen = HashSet::new();
    for symbol in memory.functions.iter().filter(|symbol| seen.insert((symbol.name, symbol.address))) {
        let placed = Placed::at(&memory, symbol.address);
        claimed.extend(placed.map(|placed| placed.end));
        if !symbol.name.ends_with(b"_get") {
            continue;
        }
        named.extend(placed.map(|placed| placed.end));
        let name = String::from_utf8_lossy(symbol.name).into_owned();
        if placed.is_some() || Name::parse(&name).is_some() {
            getters.push(getter(&memory, placed, name, NamedBy::Symbol));
        }
    }

    let mut names: BTreeSet<_> = getters.iter().filter_map(|getter| Name::parse(&getter.name)).collect();
    let mut listed = resolver::getters(&memory);
    listed.retain(|(name, placed)| placed.is_none_or(|placed| !named.contains(&placed.end)) && names.insert(*name));
    for (name, placed) in listed {
        claimed.extend(placed.map(|placed| placed.end));
        getters.push(getter(&memory, placed, name.getter(), NamedBy::Table));
    }

    let mut scanned = scan(&memory);
    scanned.retain(|(_, placed)| claimed.insert(placed.end));
    let unnamed = |(start, placed): (u64, Placed)| {
        (memory.rest(start).unwrap_or_default().start, placed.getter(&memory, format!("unnamed_{start:x}_get"), None))
    };
    let unnamed: Vec<_> = scanned.into_iter().map(unnamed).collect();
    // Where images share a segment with code, bytes inside one can look like a getter.
    let images = merged(getters.iter().chain(unnamed.iter().map(|(_, getter)| getter)));
    let is_code = |offset: usize| {
        images.get(images.partition_point(|image| image.end <= offset)).is_none_or(|image| offset < image.start)
    };
    getters.extend(unnamed.into_iter().filter(|(offset, _)| is_code(*offset)).map(|(_, getter)| getter));

    // An empty region has the address of the image that follows it.
    getters.sort_by_key(|getter| (getter.address.unwrap_or(u64::MAX), getter.size != 0));
    Ok(getters)
}

fn getter(memory: &Memory, placed: Option<Placed>, name: String, named_by: NamedBy) -> Getter {
    match placed {
        Some(placed) => placed.getter(memory, name, Some(named_by)),
        None => Getter { name, named_by: Some(named_by), address: None, size: 0, place: Err(NOT_A_STUB.into()) },
    }
}

/// The stubs in executable segments, each with its address. No byte is read twice.
fn scan(memory: &Memory) -> Vec<(u64, Placed)> {
    let mut code: Vec<_> = memory.segments.iter().filter(|segment| segment.executable).collect();
    code.sort_by_key(|segment| segment.range.start);
    let (mut found, mut read) = (Vec::new(), 0);
    for segment in code {
        let range = read.clamp(segment.range.start, segment.range.end)..segment.range.end;
        read = read.max(range.end);
        let address = segment.address.wrapping_add((range.start - segment.range.start) as u64);
        let unread = Segment { address, range, executable: true };
        for (start, stub) in stub::scan(&memory.file[unread.range.clone()]) {
            found.push((address.wrapping_add(start as u64), Placed::new(memory, &unread, stub)));
        }
    }
    found
}

/// The parts of the file that images cover, in order and disjoint.
fn merged<'a>(getters: impl Iterator<Item = &'a Getter>) -> Vec<Range<usize>> {
    let mut ranges: Vec<_> = getters.filter_map(|getter| getter.place.clone().ok()).collect();
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    ranges
}
