//! The getters of a static archive, whose members are unlinked objects.

use std::ops::Range;

use foldhash::HashMap;
use object::read::archive::ArchiveFile;
use object::read::elf::{SectionHeader, Sym};
use object::{SectionIndex, SymbolIndex, elf};

use super::elf::{Elf, LE};
use super::stub::{self, Source};
use super::{Getter, NOT_A_STUB, NamedBy, part};
use crate::error::Malformed;
use crate::name::Name;

pub(super) fn getters(file: &[u8]) -> Result<Vec<Getter>, Malformed> {
    let archive = ArchiveFile::parse(file)?;
    // Only the index shows that a file which ends between two members has lost some.
    for symbol in archive.symbols()?.into_iter().flatten() {
        if symbol?.offset().0 >= file.len() as u64 {
            return Err(Malformed::CutShort("members"));
        }
    }
    let (mut getters, mut first_fault) = (Vec::new(), None);
    for member in archive.members() {
        let member = member?;
        let bytes = member.data(file).map_err(|_| Malformed::CutShort("members"))?;
        let expected = getter_of(&String::from_utf8_lossy(member.name()));
        let start = member.file_range().0 as usize;
        match (Elf::parse(bytes).and_then(|elf| object_getters(&elf, start, expected.as_deref())), expected) {
            (Ok(found), _) => getters.extend(found),
            (Err(Malformed::NotElf), None) => {}
            (Err(fault), expected) => {
                getters.extend(
                    expected.map(|name| unlinked(name, NamedBy::Member, 0, Err(format!("its member is {fault}")))),
                );
                first_fault.get_or_insert(fault);
            }
        }
    }
    match first_fault {
        Some(fault) if getters.iter().all(|getter| getter.place.is_err()) => Err(fault),
        _ => Ok(getters),
    }
}

/// The getter that a member of this name holds.
fn getter_of(member: &str) -> Option<String> {
    let stem = member.strip_prefix("img_").or_else(|| member.strip_prefix("hwdecode_"))?;
    Some(format!("{}_get", stem.strip_suffix("_contents.c.o")?))
}

fn unlinked(name: String, named_by: NamedBy, size: u64, place: Result<Range<usize>, String>) -> Getter {
    Getter { name, named_by: Some(named_by), address: None, size, place }
}

/// The getters of one object, which starts at offset `start` of its container.
pub(super) fn object_getters(elf: &Elf, start: usize, expected: Option<&str>) -> Result<Vec<Getter>, Malformed> {
    let symbols = elf.sections.symbols(LE, elf.file, elf::SHT_SYMTAB)?;
    let section_of = |index: SymbolIndex| symbols.symbol_section(LE, symbols.symbol(index).ok()?, index).ok()?;
    let range_of = |index: SectionIndex| elf.section_range(elf.sections.section(index).ok()?);
    let in_container = |range: Range<usize>| start + range.start..start + range.end;
    let rodata = elf.sections.section_by_name(LE, b".rodata").and_then(|(_, section)| elf.section_range(section));
    let whole_rodata = |name, named_by| {
        let range = rodata.clone().unwrap_or_default();
        unlinked(name, named_by, range.len() as u64, Ok(in_container(range)))
    };
    let tables = elf.sections.iter().filter_map(|table| Some((table.info_link(LE), table.rela(LE, elf.file).ok()??.0)));
    let relocations: HashMap<_, _> = tables
        .flat_map(|(section, table)| table.iter().map(move |entry| ((section.0, entry.r_offset.get(LE)), entry)))
        .take(elf.file.len())
        .collect();

    let mut getters = Vec::new();
    for (index, symbol) in symbols.enumerate().filter(|(_, symbol)| symbol.st_type() != elf::STT_OBJECT) {
        let name = symbols.symbol_name(LE, symbol).unwrap_or_default();
        let Some(section) = section_of(index).filter(|_| name.ends_with(b"_get")) else { continue };
        let name = String::from_utf8_lossy(name).into_owned();
        let code = &elf.file[range_of(section).unwrap_or_default()];
        let Some(stub) = usize::try_from(symbol.st_value(LE)).ok().and_then(|at| stub::parse(code, at)) else {
            if expected == Some(&name) {
                getters.push(whole_rodata(name, NamedBy::Symbol));
            } else if Name::parse(&name).is_some() {
                getters.push(unlinked(name, NamedBy::Symbol, 0, Err(NOT_A_STUB.into())));
            }
            continue;
        };
        let (holder, offset) = match relocations.get(&(section.0, stub.field as u64)) {
            Some(relocation) => {
                let target = SymbolIndex(relocation.r_sym(LE, false) as usize);
                let origin = symbols.symbol(target).map_or(0, |symbol| symbol.st_value(LE));
                // A relative field counts from its own end.
                let bias = if stub.source == Source::Absolute { 0 } else { 4 };
                let offset = origin.wrapping_add_signed(relocation.r_addend.get(LE)).wrapping_add(bias);
                (section_of(target).and_then(range_of), offset)
            }
            None => (rodata.clone(), 0),
        };
        let place = part(&holder.unwrap_or_default(), offset, stub.size).map(in_container);
        let outside = || format!("it points outside the file: its object does not hold {:#x} bytes for it", stub.size);
        getters.push(unlinked(name, NamedBy::Symbol, stub.size, place.ok_or_else(outside)));
    }
    if getters.is_empty() {
        getters.extend(expected.map(|name| whole_rodata(name.into(), NamedBy::Member)));
    }
    Ok(getters)
}
