//! An x86-64 ELF file's headers, checked, and the address space that they describe.

use std::ops::Range;

use foldhash::{HashMap, HashMapExt};
use object::elf::{self, FileHeader64, ProgramHeader64, Rela64, SectionHeader64, Sym64};
use object::read::StringTable;
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader, SectionTable, Sym};
use object::{LittleEndian, Pod, pod};

use super::part;
use crate::error::Malformed;

pub(super) const LE: LittleEndian = LittleEndian;
type Header = FileHeader64<LittleEndian>;

pub(super) struct Elf<'a> {
    pub file: &'a [u8],
    header: &'a Header,
    segments: &'a [ProgramHeader64<LittleEndian>],
    pub sections: SectionTable<'a, Header>,
}

impl<'a> Elf<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self, Malformed> {
        check_processor(file)?;
        let header = Header::parse(file).map_err(|error| match file.len() < size_of::<Header>() {
            true => Malformed::CutShort("ELF header"),
            false => error.into(),
        })?;
        let holds = |what, offset, size| part(&(0..file.len()), offset, size).ok_or(Malformed::CutShort(what));
        let table_size = |count: u16, entry: usize| u64::from(count) * entry as u64;
        let size = table_size(header.e_phnum.get(LE), size_of::<ProgramHeader64<LittleEndian>>());
        holds("program headers", header.e_phoff(LE), size)?;
        let segments = header.program_headers(LE, file)?;
        for segment in segments.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD) {
            holds("segments", segment.p_offset(LE), segment.p_filesz(LE))?;
        }
        let size = table_size(header.e_shnum.get(LE), size_of::<SectionHeader64<LittleEndian>>());
        holds("section headers", header.e_shoff(LE), size)?;
        Ok(Self { file, header, segments, sections: header.sections(LE, file)? })
    }

    pub fn is_relocatable(&self) -> bool {
        self.header.e_type(LE) == elf::ET_REL
    }

    /// Where a section lies in the file.
    pub fn section_range(&self, section: &SectionHeader64<LittleEndian>) -> Option<Range<usize>> {
        let (offset, size) = section.file_range(LE)?;
        part(&(0..self.file.len()), offset, size)
    }
}

fn check_processor(file: &[u8]) -> Result<(), Malformed> {
    if !file.starts_with(&elf::ELFMAG) {
        return Err(Malformed::NotElf);
    }
    let Some(&[class, order, .., first, second]) = file.get(4..20) else {
        return Err(Malformed::CutShort("ELF header"));
    };
    let big_endian = order == 2;
    let machine = if big_endian { u16::from_be_bytes([first, second]) } else { u16::from_le_bytes([first, second]) };
    let name = match machine {
        62 if class == 2 && !big_endian => return Ok(()),
        3 => "x86",
        40 => "Arm",
        94 => "Xtensa",
        183 => "AArch64",
        243 => "RISC-V",
        _ => "ELF",
    };
    let bits = if class == 2 { 64 } else { 32 };
    let order = if big_endian { "big" } else { "little" };
    Err(Malformed::Processor(format!("{name} machine {machine}, {bits}-bit, {order}-endian")))
}

pub(super) struct Segment {
    pub address: u64,
    pub range: Range<usize>,
    pub executable: bool,
}

pub(super) struct Symbol<'a> {
    pub name: &'a [u8],
    pub address: u64,
    pub size: u64,
}

/// A shared library as the loader would lay it out at address 0.
pub(super) struct Memory<'a> {
    pub file: &'a [u8],
    /// In the order of their addresses.
    pub segments: Vec<Segment>,
    /// Its defined symbols, other than those of data.
    pub functions: Vec<Symbol<'a>>,
    /// The pointers that relocations would write.
    relocated: HashMap<u64, u64>,
}

type Symbols<'a> = (&'a [Sym64<LittleEndian>], StringTable<'a>);

impl<'a> Memory<'a> {
    pub fn new(elf: &Elf<'a>) -> Result<Self, Malformed> {
        let loads = elf.segments.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD);
        let segment = |load: &ProgramHeader64<LittleEndian>| {
            let range = part(&(0..elf.file.len()), load.p_offset(LE), load.p_filesz(LE))?;
            Some(Segment { address: load.p_vaddr(LE), range, executable: load.p_flags(LE).contains(elf::PF_X) })
        };
        let mut segments: Vec<_> = loads.filter_map(segment).filter(|segment| !segment.range.is_empty()).collect();
        segments.sort_by_key(|segment| segment.address);
        let mut memory = Self { file: elf.file, segments, functions: Vec::new(), relocated: HashMap::new() };

        // Either the section headers or the dynamic segment may be missing.
        let table = |kind| elf.sections.symbols(LE, elf.file, kind).map(|table| (table.symbols(), table.strings()));
        let mut exported = table(elf::SHT_DYNSYM)?;
        let tags = elf.segments.iter().find_map(|segment| segment.dynamic(LE, elf.file).ok()?).unwrap_or_default();
        let tag = |wanted| tags.iter().find(|entry| entry.d_tag(LE) == wanted).map(|entry| entry.d_val(LE));
        if exported.0.is_empty() {
            exported = memory.symbols_at(tag(elf::DT_SYMTAB), tag(elf::DT_STRTAB)).unwrap_or(exported);
        }
        memory.add_functions(table(elf::SHT_SYMTAB)?);
        memory.add_functions(exported);
        match tag(elf::DT_RELA).zip(tag(elf::DT_RELASZ)) {
            Some((address, size)) => memory.relocate(memory.array(address, size), exported),
            None => {
                let sections = elf.sections.iter().filter_map(|section| section.rela(LE, elf.file).ok()?);
                // The linker writes one for data and one for calls.
                sections.take(2).for_each(|(relocations, _)| memory.relocate(relocations, exported));
            }
        }
        Ok(memory)
    }

    /// The dynamic segment gives no count of symbols, but linkers put the strings after them.
    fn symbols_at(&self, symbols: Option<u64>, strings: Option<u64>) -> Option<Symbols<'a>> {
        let text = &self.file[self.rest(strings?)?];
        Some((self.array(symbols?, strings?.wrapping_sub(symbols?)), StringTable::new(text)))
    }

    /// As many `T` as fit both `size` bytes and the segment.
    fn array<T: Pod>(&self, address: u64, size: u64) -> &'a [T] {
        let bytes = &self.file[self.rest(address).unwrap_or_default()];
        let count = size.min(bytes.len() as u64) as usize / size_of::<T>();
        pod::slice_from_bytes(bytes, count).map_or(&[], |(items, _)| items)
    }

    fn add_functions(&mut self, (symbols, strings): Symbols<'a>) {
        let is_code = |symbol: &&Sym64<_>| [elf::STT_FUNC, elf::STT_NOTYPE].contains(&symbol.st_type());
        for symbol in symbols.iter().filter(is_code).filter(|symbol| !symbol.is_undefined(LE)) {
            if let Ok(name) = symbol.name(LE, strings) {
                self.functions.push(Symbol { name, address: symbol.st_value(LE), size: symbol.st_size(LE) });
            }
        }
    }

    fn relocate(&mut self, relocations: &[Rela64<LittleEndian>], (symbols, _): Symbols<'a>) {
        for relocation in relocations {
            let symbol = symbols.get(relocation.r_sym(LE, false) as usize).map_or(0, |symbol| symbol.st_value(LE));
            let origin = match relocation.r_type(LE, false) {
                elf::R_X86_64_RELATIVE => 0,
                elf::R_X86_64_64 | elf::R_X86_64_GLOB_DAT => symbol,
                _ => continue,
            };
            self.relocated.insert(relocation.r_offset.get(LE), origin.wrapping_add_signed(relocation.r_addend.get(LE)));
        }
    }

    /// The segment that holds `address`, and the offset within it.
    pub fn locate(&self, address: u64) -> Option<(&Segment, usize)> {
        let segment = self.segments[..self.segments.partition_point(|segment| segment.address <= address)].last()?;
        let offset = usize::try_from(address - segment.address).ok()?;
        (offset < segment.range.len()).then_some((segment, offset))
    }

    /// The part of the file from `address` to the end of its segment.
    pub fn rest(&self, address: u64) -> Option<Range<usize>> {
        self.locate(address).map(|(segment, offset)| segment.range.start + offset..segment.range.end)
    }

    /// The eight bytes at `address` once relocated; 0 where nothing is mapped.
    pub fn word(&self, address: u64) -> u64 {
        let stored = || self.file[self.rest(address)?].first_chunk().copied().map(u64::from_le_bytes);
        self.relocated.get(&address).copied().or_else(stored).unwrap_or(0)
    }
}
