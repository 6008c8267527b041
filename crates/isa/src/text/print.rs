//! From bytes to text.

use std::fmt::{self, Formatter};

use super::events::{update_has_value, wait_has_value};
use super::memory::{Loops, print_location};
use super::number::sign_extend;
use super::symbol::print_name;
use super::{ALL_TYPES, RAW, RAW_BYTES, STRAY, Syntax};
use crate::field::{Bytes, Field, Kind, Link, Span, Value, get};
use crate::form::{UPDATE, WAIT};
use crate::{Bound, Instruction, Scalar, Symbol, Update, Wait};

/// `bytes` without the zeros at its end.
fn trimmed(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

impl Field {
    /// How many items of a list are printed: those that count, and any further one that is not the default.
    fn printed_items(&self, bytes: &Bytes) -> usize {
        if let Kind::Data(dtype) = self.kind {
            return self.data_list(self.parts[0].get(bytes) != 0, dtype, bytes).printed_items(bytes);
        }
        let counted = if let Link::Counted(count) = self.link { count.get(bytes) as usize } else { 1 };
        let last = (0..self.items).rposition(|item| self.span.nth(item).get(bytes) != self.default);
        counted.clamp(last.unwrap_or(0) + 1, self.items)
    }
}

impl Syntax<'_> {
    pub(super) fn print(&self, f: &mut Formatter, instruction: &Instruction) -> fmt::Result {
        let bytes = &instruction.encode();
        let known = Instruction::explained(self.generation, instruction.preceding(), bytes);
        let Some((form, explained)) = known.and_then(|known| Some((known.op.form()?, known.encode()))) else {
            f.write_str(RAW)?;
            return self.print_operands(f, [RAW_BYTES].iter(), bytes, [" ", " "]);
        };
        f.write_str(form.mnemonic)?;
        self.print_operands(f, form.fields(), &explained, [" ", " "])?;
        if explained == *bytes {
            return Ok(());
        }
        write!(f, " {STRAY}=")?;
        for (index, byte) in (0..64).filter(|&byte| bytes[byte] != explained[byte]).enumerate() {
            write!(f, "{}{byte}:{:#04x}", if index == 0 { "[" } else { "," }, bytes[byte] ^ explained[byte])?;
        }
        f.write_str("]")
    }

    /// Prints each field that the parser would not get right unaided.
    fn print_operands<'f>(
        &self,
        f: &mut Formatter,
        fields: impl Iterator<Item = &'f Field> + Clone,
        bytes: &Bytes,
        [mut separator, later]: [&str; 2],
    ) -> fmt::Result {
        let mut assumed = [0; 64];
        fields.clone().for_each(|field| field.write_default(&mut assumed));
        let is_shown = |field: &Field, assumed: &Bytes| match (field.kind, field.link) {
            (_, Link::Implies(flag, value)) if flag.get(bytes) == value => true,
            (Kind::Symbol(Symbol::Label), _) => true,
            (Kind::Wait, _) if field.span == WAIT.span => wait_is_shown(bytes),
            (Kind::Update, _) if field.span == UPDATE.span => bytes[UPDATE.span.byte..][..2] != [0, 0],
            _ => field.required || !field.agrees(bytes, assumed),
        };
        for field in fields.clone() {
            match field.link {
                Link::None => {}
                _ if !is_shown(field, &assumed) => {}
                Link::Implies(flag, value) => flag.set(&mut assumed, value),
                Link::Counted(count) => count.set(&mut assumed, field.printed_items(bytes) as u64),
                Link::Elements(count) => count.set(&mut assumed, Loops::of(field).elements(bytes)),
            }
        }
        let mut types = fields.clone().filter(|field| field.tensor_type).map(|field| field.span.get(bytes));
        let first_type = types.next();
        let one_type = types.all(|other| Some(other) == first_type);
        let mut type_is_printed = false;
        for field in fields.filter(|field| is_shown(field, &assumed)) {
            let as_all_types = field.tensor_type && one_type;
            if as_all_types && std::mem::replace(&mut type_is_printed, true) {
                continue;
            }
            f.write_str(std::mem::replace(&mut separator, later))?;
            f.write_str(if as_all_types { ALL_TYPES } else { field.name })?;
            if field.kind != Kind::Flag || field.span.get(bytes) == 0 {
                f.write_str("=")?;
                self.print_value(f, field, bytes)?;
            }
        }
        Ok(())
    }

    pub(super) fn print_value(&self, f: &mut Formatter, field: &Field, bytes: &Bytes) -> fmt::Result {
        if let Some((form, view)) =
            self.nested_forms(field).iter().find_map(|form| Some((form, form.view(field, bytes)?)))
        {
            f.write_str(form.name)?;
            self.print_operands(f, form.fields.iter(), &view, ["(", ","])?;
            return f.write_str(")");
        }
        let whole = || &bytes[field.span.byte..][..field.width() as usize / 8];
        match field.kind {
            Kind::Pattern(_) | Kind::Mx => self.print_address(f, get(bytes, field, 0))?,
            Kind::Ramp => write!(f, "{}", sign_extend(get::<u32>(bytes, field, 0).into(), 32))?,
            Kind::DmaSide | Kind::CollectiveSide => self.print_device_address(f, get(bytes, field, 0))?,
            Kind::Name => return print_name(f, trimmed(whole())),
            Kind::Bytes => {
                let digits = |(index, byte): (usize, &u8)| {
                    write!(f, "{}{byte:02x}", if index > 0 && index % 4 == 0 { "_" } else { "" })
                };
                return whole()[..trimmed(whole()).len().max(1)].iter().enumerate().try_for_each(digits);
            }
            Kind::Data(dtype) => {
                return self.print_value(f, &field.data_list(field.parts[0].get(bytes) != 0, dtype, bytes), bytes);
            }
            _ => return self.print_list(f, field, bytes),
        }
        Loops::of(field).print(f, bytes)
    }

    fn print_list(&self, f: &mut Formatter, field: &Field, bytes: &Bytes) -> fmt::Result {
        let items = field.printed_items(bytes);
        if items == 1 {
            return self.print_item(f, field, field.span, bytes);
        }
        for item in 0..items {
            f.write_str(if item == 0 { "[" } else { "," })?;
            self.print_item(f, field, field.span.nth(item), bytes)?;
        }
        f.write_str("]")
    }

    fn print_item(&self, f: &mut Formatter, field: &Field, span: Span, bytes: &Bytes) -> fmt::Result {
        let value = span.get(bytes);
        match field.kind {
            Kind::Number(number) => number.format(bytes, span.bits).print(f, value, span.bits),
            Kind::Code(names) => f.write_str(&names.show(value as u8)),
            Kind::Symbol(kind) => self.print_symbol(f, kind, value),
            Kind::Address(marker) => self.print_address(f, value as u32 ^ marker),
            Kind::DeviceAddress => self.print_device_address(f, Value::read(bytes, field)),
            Kind::VariableAddress => self.print_variable(f, Value::read(bytes, field)),
            Kind::Scalar(number) => {
                let source = Scalar::<u64>::read(bytes, field).source;
                match (source, value.try_into().ok().and_then(|word| self.generation.geometry().locate(word))) {
                    (0, _) => number.format(bytes, span.bits).print(f, value, span.bits),
                    (1, Some(location)) => print_location(f, location),
                    (2, _) if value < 256 => self.print_register(f, value as u8),
                    _ => write!(f, "raw({source},{value:#x})"),
                }
            }
            Kind::Bound => match Bound::read(bytes, field) {
                bound if bound.is_enabled() => {
                    self.print_register(f, bound.register())?;
                    f.write_str(if bound.skips() { ":skip" } else { "" })
                }
                _ => write!(f, "{value:#x}"),
            },
            Kind::Wait => {
                let wait = Wait::read(bytes, field);
                let shared = span == WAIT.span && update_has_value(Update::read(bytes, &UPDATE).mode);
                self.print_wait(f, wait, wait.value == 0 || shared)
            }
            Kind::Update => {
                let update = Update::read(bytes, field);
                let shared = span == UPDATE.span && wait_has_value(Wait::read(bytes, &WAIT).mode);
                self.print_update(f, update, update.value == 0 || shared)
            }
            _ => write!(f, "{value}"),
        }
    }
}

/// The events block's value is printed with the wait, unless an update is printed.
fn wait_is_shown(bytes: &Bytes) -> bool {
    let (wait, update) = (Wait::read(bytes, &WAIT), Update::read(bytes, &UPDATE));
    (wait.mode.0, wait.index) != (0, 0) || wait.value != 0 && (update.mode.0, update.index) == (0, 0)
}
