//! The text of addresses and access patterns.

use std::fmt::{self, Formatter};

use super::Syntax;
use super::cursor::{Cursor, Parsed};
use super::number::{integer, print_integer, sign_extend, unsigned};
use super::symbol::{is_numbered, print_name};
use crate::field::{Bytes, Field, Kind, Span};
use crate::operand::REGISTER;
use crate::{AddressForm, DeviceAddress, Location, Space, Symbol, TableOffset, VariableAddress};

/// The memory that a word such as `sbuf` or `psum.p32` names, and the digits of its partition.
pub(super) fn space(word: &str) -> Option<(Space, &str)> {
    let (name, partition) = word.split_once('.').unwrap_or((word, "p0"));
    let mut spaces = [("sbuf", Space::Sbuf), ("psum", Space::Psum)].into_iter();
    let (_, space) = spaces.find(|(known, _)| known.eq_ignore_ascii_case(name))?;
    is_numbered(partition, "p").then(|| (space, &partition[1..]))
}

fn print_offset(f: &mut Formatter, offset: u32) -> fmt::Result {
    if offset == 0 { Ok(()) } else { write!(f, "+{offset:#x}") }
}

fn parse_offset(cursor: &mut Cursor, most: u32) -> Parsed<u32> {
    Ok(if cursor.eat("+") { unsigned(cursor, most)? as u32 } else { 0 })
}

pub(super) fn print_location(f: &mut Formatter, Location { space, partition, offset }: Location) -> fmt::Result {
    f.write_str(if space == Space::Sbuf { "sbuf" } else { "psum" })?;
    if partition != 0 {
        write!(f, ".p{partition}")?;
    }
    print_offset(f, offset)
}

/// The loops of a pattern or of a side of a transfer, written `[count:step,...]` with the innermost first. A step is
/// left out where the loop follows on from the one inside it, and unused outer loops are left out whole.
pub(super) struct Loops {
    /// For a transfer, the length of a run, which is written as the innermost count.
    run: Option<Span>,
    steps: Span,
    counts: Span,
    dimensions: usize,
    unused_step: i64,
}

impl Loops {
    pub fn of(field: &Field) -> Self {
        let at = |offset, count| Span::bytes(field.span.byte + offset, count);
        if field.kind == Kind::DmaSide {
            return Self { run: Some(at(20, 2)), steps: at(8, 4), counts: at(16, 2), dimensions: 2, unused_step: 1 };
        }
        if field.kind == Kind::CollectiveSide {
            return Self { run: None, steps: at(8, 4), counts: at(16, 4), dimensions: 2, unused_step: 1 };
        }
        let dimensions = field.span.bits as usize / 32 - 1;
        let unused_step = field.default as i64;
        Self { run: None, steps: at(4, 2), counts: at(4 + 2 * dimensions, 2), dimensions, unused_step }
    }

    /// The number of elements visited, as far as 32 bits hold it.
    pub fn elements(&self, bytes: &Bytes) -> u64 {
        let counts = (0..self.dimensions).map(|dimension| self.counts.nth(dimension).get(bytes));
        counts.product::<u64>().min(u32::MAX.into())
    }

    pub fn print(&self, f: &mut Formatter, bytes: &Bytes) -> fmt::Result {
        let level = |index| {
            (self.counts.nth(index).get(bytes) as i64, sign_extend(self.steps.nth(index).get(bytes), self.steps.bits))
        };
        let used = (0..self.dimensions).rposition(|index| level(index) != (1, self.unused_step));
        let (mut following, mut separator) = (1, "[");
        if let Some(run) = self.run {
            following = match run.get(bytes) {
                0 => 1 << 16,
                run => run as i64,
            };
            write!(f, "[{following}")?;
            separator = ",";
        }
        for (count, step) in (0..used.map_or(usize::from(self.run.is_none()), |last| last + 1)).map(level) {
            write!(f, "{separator}{count}")?;
            if step != following {
                f.write_str(":")?;
                print_integer(f, step.into())?;
            }
            (following, separator) = (count * step, ",");
        }
        f.write_str("]")
    }

    pub fn parse(&self, cursor: &mut Cursor, bytes: &mut Bytes) -> Parsed {
        for index in 0..self.dimensions {
            self.counts.nth(index).set(bytes, 1);
            self.steps.nth(index).set(bytes, self.unused_step as u64);
        }
        if !cursor.eat("[") {
            return cursor.expected("the shape in brackets, such as [512] or [4:128,32:1]");
        }
        let most = i128::from(self.steps.max() / 2);
        let (runs, mut following) = (usize::from(self.run.is_some()), 1);
        let level = |cursor: &mut Cursor, index: usize| {
            if let (Some(run), 0) = (self.run, index) {
                following = integer(cursor, 1..=1 << 16)?;
                run.set(bytes, following as u64);
                return Ok(());
            }
            let start = *cursor;
            let count = unsigned(cursor, self.counts.max())?;
            let step = if cursor.eat(":") { integer(cursor, -most - 1..=most)? } else { following };
            if !(-most - 1..=most).contains(&step) {
                return start.error(format_args!("this loop would need a step of {step}; the most is {most}"));
            }
            self.counts.nth(index - runs).set(bytes, count);
            self.steps.nth(index - runs).set(bytes, step as u64);
            following = i128::from(count) * step;
            Ok(())
        };
        cursor.list(runs + self.dimensions, level).map(drop)
    }
}

impl Syntax<'_> {
    pub(super) fn print_address(&self, f: &mut Formatter, word: u32) -> fmt::Result {
        match (self.generation.geometry().locate(word), u8::try_from(word ^ REGISTER)) {
            (Some(location), _) => print_location(f, location),
            (_, Ok(register)) => self.print_register(f, register),
            _ => write!(f, "{word:#x}"),
        }
    }

    pub(super) fn parse_address(&self, cursor: &mut Cursor) -> Parsed<u32> {
        let start = *cursor;
        if cursor.at_number() {
            return Ok(unsigned(cursor, u32::MAX)? as u32);
        }
        if let Some(address) = self.parse_location(cursor)? {
            return Ok(address);
        }
        let register = self.parse_register(cursor);
        let register = register.or_else(|_| start.expected("an address, such as sbuf+0x100, psum.p32 or r5"))?;
        Ok(REGISTER | u32::from(register))
    }

    /// Reads a place in SBUF or PSUM as its address, if one comes next.
    pub(super) fn parse_location(&self, cursor: &mut Cursor) -> Parsed<Option<u32>> {
        let (start, geometry) = (*cursor, self.generation.geometry());
        let Some((space, partition)) = space(cursor.peek_word()) else { return Ok(None) };
        cursor.word();
        let Some(partition) = partition.parse().ok().filter(|&partition| partition < geometry.partitions) else {
            return start.error(format_args!("the partitions are p0 to p{}", geometry.partitions - 1));
        };
        let offset = parse_offset(cursor, u32::MAX)?;
        match (geometry.address(Location { space, partition, offset }), geometry.partition_bytes(space)) {
            (Some(address), _) => Ok(Some(address)),
            (None, 0) => start.error(format_args!("{} has no {space} in its address map", self.generation)),
            (None, size) => start.error(format_args!("a partition of {space} has only {size:#x} bytes")),
        }
    }

    pub(super) fn print_variable(&self, f: &mut Formatter, address: VariableAddress) -> fmt::Result {
        let VariableAddress { variable, offset } = address;
        match (self.generation.geometry().locate(offset), self.name_of(Symbol::Variable, variable.into())) {
            (Some(location), _) if variable == self.symbols.sbuf() && location.space == Space::Sbuf => {
                return print_location(f, location);
            }
            (_, Some(name)) => print_name(f, name.as_bytes())?,
            _ => write!(f, "var({variable})")?,
        }
        print_offset(f, offset)
    }

    pub(super) fn parse_variable(&self, cursor: &mut Cursor) -> Parsed<VariableAddress> {
        if let Some((Space::Psum, _)) = space(cursor.peek_word()) {
            return cursor.error("only the compute engines reach PSUM; this operand must be in SBUF or in a variable");
        }
        if let Some(offset) = self.parse_location(cursor)? {
            return Ok(VariableAddress { variable: self.symbols.sbuf(), offset });
        }
        let numbered = cursor.eat_call("var");
        let variable = self.parse_symbol(cursor, Symbol::Variable, u32::MAX.into())? as u32;
        if numbered {
            cursor.expect(")")?;
        }
        Ok(VariableAddress { variable, offset: parse_offset(cursor, u32::MAX)? })
    }

    pub(super) fn print_device_address(&self, f: &mut Formatter, address: DeviceAddress) -> fmt::Result {
        match if address.uses_shape_register() { AddressForm::Unknown } else { address.form() } {
            AddressForm::Absolute(_) | AddressForm::Unknown => write!(f, "{:#x}", address.0),
            AddressForm::Registers(pair) => self.print_pair(f, pair),
            AddressForm::Variable(variable) => self.print_variable(f, variable),
            AddressForm::Table { position, offset } => {
                f.write_str("table(")?;
                self.print_symbol(f, Symbol::TableEntry, position.into())?;
                f.write_str(")")?;
                match offset {
                    TableOffset::Immediate(offset) => print_offset(f, offset),
                    TableOffset::Register(register) => f.write_str("+").and_then(|()| self.print_register(f, register)),
                    TableOffset::Registers(pair) => f.write_str("+").and_then(|()| self.print_pair(f, pair)),
                }
            }
        }
    }

    pub(super) fn parse_device_address(&self, cursor: &mut Cursor) -> Parsed<DeviceAddress> {
        let start = *cursor;
        if cursor.at_number() {
            return unsigned(cursor, u64::MAX).map(DeviceAddress);
        }
        // Only the table form can add a register to a variable, so `x+r5` is short for `table(x)+r5`.
        let mut ahead = start;
        let adds_register = super::symbol::parse_name(&mut ahead).is_ok() && ahead.eat("+") && !ahead.at_number();
        let form = if cursor.eat("[") {
            AddressForm::Registers(self.parse_pair(cursor)?)
        } else if cursor.eat_call("table") || adds_register {
            let position = self.parse_symbol(cursor, Symbol::TableEntry, u16::MAX.into())? as u16;
            if !adds_register {
                cursor.expect(")")?;
            }
            let offset = match cursor.eat("+") {
                false => TableOffset::Immediate(0),
                true if cursor.at_number() => TableOffset::Immediate(unsigned(cursor, u32::MAX)? as u32),
                true if cursor.eat("[") => TableOffset::Registers(self.parse_pair(cursor)?),
                true => TableOffset::Register(self.parse_register(cursor)?),
            };
            AddressForm::Table { position, offset }
        } else {
            AddressForm::Variable(self.parse_variable(cursor)?)
        };
        DeviceAddress::of(form).map_or_else(|| start.error("a variable's id must fit in 24 bits"), Ok)
    }

    fn print_pair(&self, f: &mut Formatter, pair: [u8; 2]) -> fmt::Result {
        let [low, high] = pair.map(|register| fmt::from_fn(move |f| self.print_register(f, register)));
        write!(f, "[{low},{high}]")
    }

    /// Reads the rest of `[low,high]`.
    fn parse_pair(&self, cursor: &mut Cursor) -> Parsed<[u8; 2]> {
        let mut register = |end| self.parse_register(cursor).and_then(|found| cursor.expect(end).map(|()| found));
        Ok([register(",")?, register("]")?])
    }
}
