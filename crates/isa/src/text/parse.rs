//! From text to bytes.

use super::cursor::{Cursor, Parsed, hex_byte};
use super::events::Half;
use super::memory::Loops;
use super::number::{at_literal, integer, unsigned};
use super::symbol::parse_name;
use super::{ALL_TYPES, RAW, RAW_BYTES, STRAY, Syntax};
use crate::field::{Bytes, Field, Kind, Link, Number, Span, Value, put};
use crate::form::{Frame, LENGTH, same_name};
use crate::layout::{Layout, Opaque};
use crate::{Form, Scalar};

/// One `name=value` of a line. A flag needs no value.
#[derive(Clone, Copy)]
struct Operand<'a> {
    start: Cursor<'a>,
    name: &'a str,
    value: Option<Cursor<'a>>,
}

/// Splits operands up to the end of the text or a `)`.
fn split<'a>(cursor: &mut Cursor<'a>) -> Parsed<Vec<Operand<'a>>> {
    let mut operands: Vec<Operand> = Vec::new();
    while !cursor.is_done() && !cursor.rest().starts_with(')') {
        let (start, name) = (*cursor, cursor.word());
        if name.is_empty() {
            return start.expected("an operand, written name=value with no spaces outside brackets");
        }
        if operands.len() == 64 {
            return start.error("too many operands");
        }
        if operands.iter().any(|earlier| same_name(earlier.name, name)) {
            return start.error(format_args!("`{name}` is given twice"));
        }
        let value = cursor.eat("=").then(|| cursor.value()).transpose()?;
        operands.push(Operand { start, name, value });
        cursor.eat(",");
    }
    Ok(operands)
}

/// How many pairs of adjacent letters two names share, less a little for each that they do not.
fn likeness(one: &str, other: &str) -> isize {
    let one = format!(" {one:.40} ").to_ascii_lowercase();
    let other = format!(" {other} ");
    let shared = other.as_bytes().windows(2).filter(|pair| one.as_bytes().windows(2).any(|own| own == *pair)).count();
    4 * shared as isize - other.len() as isize
}

fn unknown_mnemonic<T>(start: Cursor) -> Parsed<T> {
    let word = start.peek_word();
    if word.is_empty() {
        return start.expected("an instruction");
    }
    let mut mnemonics: Vec<&str> = Form::all().iter().map(Form::mnemonic).collect();
    mnemonics.sort_by_cached_key(|mnemonic| -likeness(word, mnemonic));
    mnemonics.dedup();
    let nearest = mnemonics[..3].join(", ");
    start.error(format_args!("unknown instruction `{word}`; the nearest are {nearest}, and `hadal isa` lists them all"))
}

/// An instruction's bytes so far.
struct Draft {
    bytes: Bytes,
    /// The value that a wait or an update has put in the slot that the two share.
    shared: Option<(Span, u32)>,
}

/// The opcodes that a released version of the language knew only by name.
const ONCE_OPAQUE: [u8; 8] = [0x59, 0xbe, 0xbf, 0xc7, 0xc8, 0xcb, 0xd9, 0xf2];

impl Syntax<'_> {
    /// The bytes of a line, and the row that its mnemonic names.
    pub(super) fn parse(&self, line: &str) -> Parsed<(Bytes, Option<&'static Form>)> {
        let start = Cursor::new(line);
        let mut cursor = start;
        let mnemonic = cursor.word();
        let form = Form::named(self.generation, mnemonic);
        if form.is_none() && !same_name(mnemonic, RAW) {
            return unknown_mnemonic(start);
        }
        let mut operands = split(&mut cursor)?;
        if !cursor.is_done() {
            return cursor.error("this `)` closes nothing");
        }
        let Some(form) = form else { return Ok((self.assemble([RAW_BYTES].iter(), &operands, start)?, None)) };
        let stray = operands.iter().position(|operand| same_name(operand.name, STRAY));
        let stray = stray.map(|index| operands.remove(index));
        // A listing from before an instruction's layout was known gives its operands as bytes, or none if they are zero.
        let gives = |field: &Field| operands.iter().any(|operand| same_name(operand.name, field.name));
        let is_opaque =
            gives(&Opaque::FIELDS[0]) || ONCE_OPAQUE.contains(&form.opcode) && !form.fields.iter().any(gives);
        let own = if is_opaque && form.frame == Frame::Standard { Opaque::FIELDS } else { form.fields };
        let mut bytes = self.assemble(own.iter().chain(form.frame.fields()), &operands, start)?;
        bytes[0] = form.opcode;
        if form.frame != Frame::Bare {
            bytes[1] = LENGTH;
        }
        if let Some(stray) = stray {
            stray.read(|cursor| {
                cursor.expect("[")?;
                cursor.list(64, |cursor, _| {
                    let byte = integer(cursor, 1..=63)? as usize;
                    cursor.expect(":")?;
                    bytes[byte] ^= unsigned(cursor, 255)? as u8;
                    Ok(())
                })
            })?;
        }
        Ok((bytes, Some(form)))
    }

    /// The bytes of some fields, given their operands. `owner` is at the name of what has the fields.
    fn assemble<'f>(
        &self,
        fields: impl Iterator<Item = &'f Field> + Clone,
        operands: &[Operand],
        owner: Cursor,
    ) -> Parsed<Bytes> {
        let mut given: Vec<(&Field, &Operand)> = Vec::with_capacity(operands.len() + 2);
        let mut used = 0u64;
        let mut missing = None;
        let find = |name| operands.iter().position(|operand| same_name(operand.name, name));
        let all_types = find(ALL_TYPES).filter(|_| fields.clone().any(|field| field.tensor_type));
        let mut draft = Draft { bytes: [0; 64], shared: None };
        for field in fields.clone() {
            field.write_default(&mut draft.bytes);
            match find(field.name).or(all_types.filter(|_| field.tensor_type)) {
                Some(index) => {
                    given.push((field, &operands[index]));
                    used |= 1 << index;
                }
                None if field.required => missing = missing.or(Some(field)),
                None => {}
            }
        }
        let owner_name = owner.peek_word();
        if let Some(unknown) = (0..operands.len()).find(|&index| used >> index & 1 == 0 && Some(index) != all_types) {
            let Operand { start, name, .. } = operands[unknown];
            let names = fields.map(Field::name).collect::<Vec<_>>().join(", ");
            return start.error(format_args!("`{owner_name}` has no operand `{name}`; its operands are {names}"));
        }
        if let Some(field) = missing {
            return owner.error(format_args!("`{owner_name}` needs the operand `{}`", field.name));
        }
        // Types and operations come before the numbers that depend on them, and again after what links imply.
        let is_late = |field: &Field| field.is_typed() || field.link != Link::None;
        let passes = if given.iter().any(|(field, _)| field.link != Link::None) { 3 } else { 2 };
        for late in [false, true, false].into_iter().take(passes) {
            for (field, operand) in given.iter().filter(|(field, _)| is_late(field) == late) {
                self.apply(field, operand, &mut draft)?;
            }
        }
        Ok(draft.bytes)
    }

    fn apply(&self, field: &Field, operand: &Operand, draft: &mut Draft) -> Parsed {
        if field.kind == Kind::Flag && operand.value.is_none() {
            field.span.set(&mut draft.bytes, 1);
            return Ok(());
        }
        let items = operand.read(|cursor| self.parse_value(cursor, field, draft))?;
        let bytes = &mut draft.bytes;
        match field.link {
            Link::None => {}
            Link::Implies(flag, value) => flag.set(bytes, value),
            Link::Counted(count) => count.set(bytes, items as u64),
            Link::Elements(count) => count.set(bytes, Loops::of(field).elements(bytes)),
        }
        Ok(())
    }

    /// Returns how many items the value has.
    fn parse_value(&self, cursor: &mut Cursor, field: &Field, draft: &mut Draft) -> Parsed<usize> {
        let (start, room) = (*cursor, field.width() as usize / 8);
        let mut fill = |content: &[u8]| {
            let place = draft.bytes[field.span.byte..][..room].get_mut(..content.len());
            let too_long =
                || start.error(format_args!("this takes {} bytes, but there is room for {room}", content.len()));
            place.map(|place| place.copy_from_slice(content)).map_or_else(too_long, |()| Ok(1))
        };
        if let Some(form) = self.nested_forms(field).iter().find(|form| cursor.eat_call(form.name)) {
            let bytes = self.assemble(form.fields.iter(), &split(cursor)?, start)?;
            cursor.expect(")")?;
            return fill(&bytes[..room]);
        }
        match field.kind {
            Kind::Name => return fill(&parse_name(cursor)?),
            Kind::Bytes => {
                let digits = cursor.word().replace('_', "");
                let content: Option<Vec<u8>> = digits.as_bytes().chunks(2).map(hex_byte).collect();
                let content = content.filter(|content| !content.is_empty());
                return content
                    .map_or_else(|| start.expected("bytes, as pairs of hexadecimal digits"), |bytes| fill(&bytes));
            }
            Kind::Mx => return cursor.expected("mx(data=...,scale=...,count=...) or indirect(...)"),
            Kind::Pattern(_) => put(&mut draft.bytes, field, 0, self.parse_address(cursor)?),
            Kind::Ramp => put(&mut draft.bytes, field, 0, integer(cursor, i32::MIN.into()..=i32::MAX.into())? as i32),
            Kind::DmaSide | Kind::CollectiveSide => put(&mut draft.bytes, field, 0, self.parse_device_address(cursor)?),
            Kind::Data(dtype) => {
                let mut first = *cursor;
                first.eat("[");
                let immediate = at_literal(&first);
                field.parts[0].set(&mut draft.bytes, immediate.into());
                return self.parse_value(cursor, &field.data_list(immediate, dtype, &draft.bytes), draft);
            }
            _ if field.items > 1 && cursor.eat("[") => {
                return cursor
                    .list(field.items, |cursor, item| self.parse_item(cursor, field, field.span.nth(item), draft));
            }
            _ => return self.parse_item(cursor, field, field.span, draft).map(|()| 1),
        }
        Loops::of(field).parse(cursor, &mut draft.bytes).map(|()| 1)
    }

    fn parse_item(&self, cursor: &mut Cursor, field: &Field, span: Span, draft: &mut Draft) -> Parsed {
        let start = *cursor;
        let value = match field.kind {
            Kind::Number(number) => number.format(&draft.bytes, span.bits).parse(cursor, span.bits)?,
            Kind::Code(names) if !cursor.at_number() => {
                let word = cursor.word();
                let known = names.0.iter().find(|(code, name)| same_name(name, word) && u64::from(*code) <= span.max());
                let Some((code, _)) = known else {
                    let choices = field.choices().join(", ");
                    return start.error(format_args!("`{}` cannot be `{word}`; the choices are {choices}", field.name));
                };
                u64::from(*code)
            }
            Kind::Flag if cursor.eat("true") => 1,
            Kind::Flag if cursor.eat("false") => 0,
            Kind::Symbol(kind) => self.parse_symbol(cursor, kind, span.max())?,
            Kind::Address(marker) => (self.parse_address(cursor)? ^ marker).into(),
            Kind::DeviceAddress => self.parse_device_address(cursor)?.0,
            Kind::Bound if !cursor.at_number() => {
                0x80 | self.parse_symbol(cursor, crate::Symbol::Register, 63)? | u64::from(cursor.eat(":skip")) << 6
            }
            Kind::VariableAddress => {
                return self.parse_variable(cursor).map(|found| found.write(&mut draft.bytes, field));
            }
            Kind::Scalar(number) => {
                let scalar = self.parse_scalar(cursor, number, span, &draft.bytes)?;
                scalar.write(&mut draft.bytes, field);
                return Ok(());
            }
            Kind::Wait => return draft.set_half(field, self.parse_wait(cursor)?, start),
            Kind::Update => return draft.set_half(field, self.parse_update(cursor)?, start),
            _ => unsigned(cursor, span.max())?,
        };
        span.set(&mut draft.bytes, value);
        Ok(())
    }

    fn parse_scalar(&self, cursor: &mut Cursor, number: Number, slot: Span, bytes: &Bytes) -> Parsed<Scalar<u64>> {
        let start = *cursor;
        let (source, slot) = if cursor.eat_call("raw") {
            let mut item = |most, end| unsigned(cursor, most).and_then(|item| cursor.expect(end).map(|()| item));
            (item(255, ",")? as u8, item(slot.max(), ")")?)
        } else if at_literal(cursor) {
            (0, number.format(bytes, slot.bits).parse(cursor, slot.bits)?)
        } else if let Some(address) = self.parse_location(cursor)? {
            (1, address.into())
        } else {
            let expected = |_| start.expected("a number, an address such as sbuf+0x100, or a register");
            (2, self.parse_register(cursor).or_else(expected)?.into())
        };
        Ok(Scalar { source, slot })
    }
}

impl<'a> Operand<'a> {
    /// Reads the whole of its value.
    fn read<T>(&self, parse: impl FnOnce(&mut Cursor<'a>) -> Parsed<T>) -> Parsed<T> {
        let Some(mut cursor) = self.value else {
            return self.start.error(format_args!("`{0}` needs a value, as in {0}=...", self.name));
        };
        let value = parse(&mut cursor)?;
        if cursor.is_done() { Ok(value) } else { cursor.expected(format_args!("the end of `{}`", self.name)) }
    }
}

impl Draft {
    fn set_half(&mut self, field: &Field, Half { mode, index, value }: Half, start: Cursor) -> Parsed {
        let [index_place, value_place] = field.parts;
        field.span.set(&mut self.bytes, mode.into());
        index_place.set(&mut self.bytes, index.into());
        let Some(value) = value else { return Ok(()) };
        if self
            .shared
            .replace((value_place, value))
            .is_some_and(|(place, other)| place == value_place && other != value)
        {
            return start.error(
                "a wait and an update share one value; use +1 or -1 here, or event_semaphore with wait2 and update2",
            );
        }
        value_place.set(&mut self.bytes, value.into());
        Ok(())
    }
}
