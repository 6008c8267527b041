//! Reads a getter's x86-64 code without running it.
//!
//! A getter is `void get(const void **data, size_t *size)`: it takes an address, makes two stores and returns.
//! Following the values through moves finds them whatever the compiler's choice of registers, order and frame.

const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
const MOST_INSTRUCTIONS: usize = 20;
const STACK_SLOTS: usize = 8;
const RSP: usize = 4;
const RBP: usize = 5;
const RSI: usize = 6;
const RDI: usize = 7;

/// How four bytes of a getter's code give a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    /// `lea field(%rip),%rax`
    Relative,
    /// `mov field(%rip),%rax`, through the global offset table.
    Indirect,
    /// `movq $field,(%rdi)`
    Absolute,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stub {
    pub source: Source,
    /// The offset of the four bytes that a relocation would fill, and their value.
    pub field: usize,
    pub value: i32,
    pub size: u64,
    /// The offset of the `ret`, which tells getters apart whichever way they are entered.
    pub end: usize,
}

#[derive(Clone, Copy)]
enum Value {
    Unknown,
    /// The two arguments.
    DataPointer,
    SizePointer,
    /// An address this far from the return address.
    Stack(i32),
    /// A constant, and its offset in the code.
    Field(Source, usize, i32),
}

#[derive(Clone, Copy)]
enum Place {
    Register(usize),
    /// The memory at an address.
    At(Value),
}

struct Reader<'a> {
    code: &'a [u8],
    at: usize,
    registers: [Value; 16],
    stack: [Value; STACK_SLOTS],
    data: Option<Value>,
    size: Option<Value>,
}

impl Reader<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let bytes = *self.code.get(self.at..)?.first_chunk()?;
        self.at += N;
        Some(bytes)
    }

    fn field(&mut self, source: Source) -> Option<Value> {
        Some(Value::Field(source, self.at, i32::from_le_bytes(self.take()?)))
    }

    fn number(&self, value: i32) -> Value {
        Value::Field(Source::Absolute, self.at, value)
    }

    /// The two operands that a ModRM byte gives.
    fn operands(&mut self, rex: u8) -> Option<(usize, Place)> {
        let [modrm] = self.take()?;
        let (register, base) = (usize::from(modrm >> 3 & 7 | (rex & 4) << 1), usize::from(modrm & 7 | (rex & 1) << 3));
        let place = match (modrm >> 6, base & 7) {
            (3, _) => Place::Register(base),
            (0, RBP) => Place::At(self.field(Source::Relative)?),
            (_, RSP) if self.take()? != [0x24] => return None,
            (0, _) => Place::At(self.registers[base]),
            (1, _) => Place::At(self.take().and_then(|distance| self.near(base, i8::from_le_bytes(distance)))?),
            _ => return None,
        };
        Some((register, place))
    }

    /// Only the stack is addressed with a displacement.
    fn near(&self, base: usize, distance: i8) -> Option<Value> {
        let Value::Stack(offset) = self.registers[base] else { return None };
        Some(Value::Stack(offset + i32::from(distance)))
    }

    fn slot(&mut self, offset: i32) -> Option<&mut Value> {
        self.stack.get_mut(usize::try_from(-offset / 8 - 1).ok().filter(|_| offset % 8 == 0)?)
    }

    fn load(&mut self, place: Place) -> Option<Value> {
        match place {
            Place::Register(register) => Some(self.registers[register]),
            Place::At(Value::Stack(offset)) => self.slot(offset).copied(),
            Place::At(Value::Field(Source::Relative, field, value)) => {
                Some(Value::Field(Source::Indirect, field, value))
            }
            Place::At(_) => None,
        }
    }

    fn store(&mut self, place: Place, value: Value) -> Option<()> {
        match place {
            Place::Register(register) => self.registers[register] = value,
            Place::At(Value::Stack(offset)) => *self.slot(offset)? = value,
            Place::At(Value::DataPointer) if self.data.is_none() => self.data = Some(value),
            Place::At(Value::SizePointer) if self.size.is_none() => self.size = Some(value),
            Place::At(_) => return None,
        }
        Some(())
    }

    fn push(&mut self, value: Value) -> Option<()> {
        self.registers[RSP] = self.near(RSP, -8)?;
        self.store(Place::At(self.registers[RSP]), value)
    }

    fn pop(&mut self, place: Place) -> Option<()> {
        let value = self.load(Place::At(self.registers[RSP]))?;
        self.registers[RSP] = self.near(RSP, 8)?;
        self.store(place, value)
    }

    /// Follows one instruction, if it is one that a getter could hold.
    fn step(&mut self) -> Option<()> {
        let (rex, opcode) = match self.take()? {
            [rex @ 0x40..=0x4f] => (rex, self.take::<1>()?[0]),
            [opcode] => (0, opcode),
        };
        let named = usize::from(opcode & 7 | (rex & 1) << 3);
        match opcode {
            0x90 if rex == 0 => Some(()),
            0xf3 => (self.take()? == [ENDBR64[1], ENDBR64[2], ENDBR64[3]]).then_some(()),
            0x50..=0x57 => self.push(self.registers[named]),
            0x58..=0x5f => self.pop(Place::Register(named)),
            0x6a => self.take().and_then(|byte| self.push(self.number(i8::from_le_bytes(byte).into()))),
            0xb8..=0xbf if rex & 8 == 0 => {
                self.field(Source::Absolute).and_then(|value| self.store(Place::Register(named), value))
            }
            0x31 | 0x83 | 0x89 | 0x8b | 0x8d | 0x8f | 0xc7 => self.step_with_operands(rex, opcode),
            _ => None,
        }
    }

    fn step_with_operands(&mut self, rex: u8, opcode: u8) -> Option<()> {
        let (register, place) = self.operands(rex)?;
        let is_wide = rex & 8 != 0;
        let (place, value) = match (opcode, register, place) {
            // `xor` with itself, and `and` with zero.
            (0x31, _, Place::Register(other)) if other == register => (place, self.number(0)),
            (0x83, 4, _) if self.take()? == [0] => (place, self.number(0)),
            (0x89, ..) if is_wide => (place, self.registers[register]),
            (0x8b, ..) if is_wide => (Place::Register(register), self.load(place)?),
            (0x8d, _, Place::At(address)) if is_wide => (Place::Register(register), address),
            (0x8f, 0, _) => return self.pop(place),
            (0xc7, 0, _) => (place, self.field(Source::Absolute)?),
            _ => return None,
        };
        self.store(place, value)
    }
}

/// The getter at offset `start` of `code`, if there is one.
pub(super) fn parse(code: &[u8], start: usize) -> Option<Stub> {
    parse_body(code, tail_call(code, start).unwrap_or(start))
}

/// Compilers turn one of two equal functions into a jump to the other.
fn tail_call(code: &[u8], mut at: usize) -> Option<usize> {
    if code.get(at..)?.starts_with(&ENDBR64) {
        at += ENDBR64.len();
    }
    match code[at..] {
        [0xe9, a, b, c, d, ..] => (at + 5).checked_add_signed(i32::from_le_bytes([a, b, c, d]) as isize),
        [0xeb, distance, ..] => (at + 2).checked_add_signed((distance as i8).into()),
        _ => None,
    }
}

fn parse_body(code: &[u8], at: usize) -> Option<Stub> {
    let mut registers = [Value::Unknown; 16];
    (registers[RDI], registers[RSI], registers[RSP]) = (Value::DataPointer, Value::SizePointer, Value::Stack(0));
    let mut reader = Reader { code, at, registers, stack: [Value::Unknown; STACK_SLOTS], data: None, size: None };
    for _ in 0..MOST_INSTRUCTIONS {
        if code.get(reader.at) == Some(&0xc3) {
            return match (reader.data?, reader.size?, reader.registers[RSP]) {
                (Value::Field(source, field, value), Value::Field(Source::Absolute, _, size), Value::Stack(0)) => {
                    Some(Stub { source, field, value, size: size as u64, end: reader.at })
                }
                _ => None,
            };
        }
        reader.step()?;
    }
    None
}

/// Every position-independent getter in `code`, with its offset.
pub(super) fn scan(code: &[u8]) -> Vec<(usize, Stub)> {
    let mut found: Vec<(usize, Stub)> = Vec::new();
    // A getter opens with a 64-bit move, a landing pad or `push %rbp`.
    for start in memchr::memchr3_iter(0x48, ENDBR64[0], 0x55, code) {
        if found.last().is_none_or(|(_, last)| start > last.end) {
            let stub = parse_body(code, start).filter(|stub| stub.source != Source::Absolute);
            found.extend(stub.map(|stub| (start, stub)));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    /// `shape` picks the scratch register, the order of the stores, a frame and a landing pad.
    fn getter(shape: u8, distance: i32, size: u32) -> Vec<u8> {
        let register = (shape % 3) << 3;
        let data = [&[0x48, 0x8d, register | 5][..], &distance.to_le_bytes(), &[0x48, 0x89, register | 7]].concat();
        let size = [&[0x48, 0xc7, 0x06][..], &size.to_le_bytes()].concat();
        let mut code = if shape & 4 == 0 { [data, size] } else { [size, data] }.concat();
        if shape & 8 != 0 {
            code = [&[0x55, 0x48, 0x89, 0xe5][..], &code, &[0x5d]].concat();
        }
        [&ENDBR64[..usize::from(shape >> 2 & 4)], &code, &[0xc3]].concat()
    }

    #[test]
    fn published_stubs_give_their_published_images() {
        for (address, code, image) in [
            (
                0x9b36a0,
                b"\x48\x8d\x05\x79\xdd\x7f\xff\x48\x89\x07\x48\xc7\x06\x20\xc8\x01\x00\xc3",
                (0x1b1420, 0x1c820),
            ),
            (
                0x9b4a20,
                b"\x48\x8d\x05\x39\x24\xc2\xff\x48\x89\x07\x48\xc7\x06\xc0\x72\x01\x00\xc3",
                (0x5d6e60, 0x172c0),
            ),
        ] {
            let stub = parse(code, 0).unwrap();
            assert_eq!((address + stub.field as i32 + 4 + stub.value, stub.size), image);
        }
    }

    #[test]
    fn a_jump_leads_to_the_getter_that_it_shares() {
        let code = [&[0xeb, 0x01, 0xcc], &getter(0, 9, 5)[..]].concat();
        assert_eq!(parse(&code, 0).unwrap().size, 5);
        assert_eq!(parse(&[0xeb, 0xfe], 0), None);
    }

    #[test]
    fn a_function_that_stores_anything_else_is_no_getter() {
        // The address of another register; the size through `%rdx`; the size at 8(%rsi).
        for (at, bytes) in [(9, &[0x0f][..]), (12, &[0x02]), (12, &[0x46, 0x08])] {
            let mut code = getter(0, 9, 5);
            code.splice(at..=at, bytes.iter().copied());
            assert_eq!(parse(&code, 0), None);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_scan_finds_exactly_the_getters_planted(
            planted in vec((vec(any::<u8>(), 0..40), any::<u8>(), any::<i32>(), 0..1u32 << 31), 0..12),
        ) {
            let (mut code, mut expected) = (Vec::new(), Vec::new());
            for (filler, shape, distance, size) in planted {
                code.extend(filler.into_iter().chain(getter(shape, distance, size)));
                expected.push((code.len() - 1, distance, u64::from(size)));
            }
            let found: Vec<_> = scan(&code).into_iter().map(|(_, stub)| (stub.end, stub.value, stub.size)).collect();
            prop_assert_eq!(found, expected);
        }

        #[test]
        fn a_getter_that_is_cut_short_is_not_one(shape: u8, distance: i32, size: u32, cut: prop::sample::Index) {
            let code = getter(shape, distance, size);
            prop_assert!(scan(&code[..cut.index(code.len())]).is_empty());
        }

        #[test]
        fn what_a_damaged_getter_yields_was_read_from_it(shape: u8, damage in vec(any::<(u8, u8)>(), 1..4)) {
            let mut code = getter(shape, 0x1234, 0x56);
            let length = code.len();
            damage.into_iter().for_each(|(at, byte)| code[usize::from(at) % length] = byte);
            for (start, stub) in scan(&code) {
                prop_assert!(start < stub.field && code[stub.end] == 0xc3);
                prop_assert_eq!(&code[stub.field..stub.field + 4], stub.value.to_le_bytes());
            }
        }
    }
}
