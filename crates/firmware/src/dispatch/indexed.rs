//! Dispatch through a table: an index is formed, perhaps checked, and used to load a `jx`'s target.

use super::table::{self, Table};
use super::{Images, MOST_CANDIDATES, OPCODES, Site, Style};
use crate::layout::DATA_BASE;
use crate::xtensa::Operand::{Number, Register};
use crate::xtensa::{Code, Constants, Effect, Instruction, Op};

const MOST_STEPS: usize = 48;
/// The longest sequence, in bytes, with room for a few bundles.
const MOST_BYTES: u32 = 96;
/// Base subtraction divides by the 64 bytes of an engine's instruction.
const SCALE_SHIFT: i32 = 6;

/// What a sequence that ends in a `jx` may start with.
const OPENERS: &[Op] =
    &[Op::Addi, Op::AddiN, Op::Addmi, Op::Sub, Op::Movi, Op::MoviN, Op::Bltui, Op::Bgeui, Op::Const16];

/// What has been done so far to the value in a register.
#[derive(Clone, Copy, Default)]
struct Index {
    bias: Option<i32>,
    is_difference: bool,
    /// The number of entries, and where control goes beyond them.
    bound: Option<(u32, u32)>,
    is_times_four: bool,
    table: Option<u32>,
    is_loaded: bool,
}

impl Index {
    fn plus(self, added: i32) -> Self {
        Self { bias: Some(self.bias.unwrap_or(0).wrapping_sub(added)), ..Self::default() }
    }
}

#[derive(Default)]
struct Walk {
    constants: Constants,
    indices: [Index; 16],
    /// The address of the `srli` that scaled a difference.
    scaling: Option<u32>,
    /// The address of the `jx`, and what it jumps through.
    jump: Option<(u32, Index)>,
}

impl Walk {
    fn from(code: Code, mut address: u32) -> Self {
        let mut walk = Self::default();
        for _ in 0..MOST_STEPS {
            let Some(next) = code.decode(address).and_then(|instruction| walk.step(instruction)) else { break };
            address = next;
        }
        walk
    }

    fn step(&mut self, instruction: Instruction) -> Option<u32> {
        let index = match (instruction.op, instruction.operands()) {
            (Op::J, _) => return instruction.target(),
            (Op::Jx, [Register(target), ..]) => {
                self.jump = Some((instruction.address, self.indices[target])).filter(|(_, index)| index.is_loaded);
                return None;
            }
            (Op::Bltu | Op::Bltui | Op::Bgeu | Op::Bgeui, _) => return self.check_bound(instruction),
            (Op::Beq | Op::Beqi | Op::Bne | Op::Bnei, _) => return None,
            _ if matches!(instruction.effect(), Effect::Call | Effect::Stop) => return None,
            (Op::Addi | Op::AddiN | Op::Addmi, [_, Register(source), Number(added), _]) => {
                self.indices[source].plus(added)
            }
            (Op::MovN, [_, Register(source), ..]) | (Op::Extui, [_, Register(source), Number(0), _]) => {
                self.indices[source]
            }
            (Op::Sub, [_, Register(source), taken, _]) => {
                let biased =
                    self.constants.value(taken).map(|taken| self.indices[source].plus(taken.wrapping_neg() as i32));
                Index { is_difference: true, ..biased.unwrap_or_default() }
            }
            (Op::Slli, [_, Register(source), Number(2), _]) => Index { is_times_four: true, ..self.indices[source] },
            (Op::Add | Op::AddN, [_, Register(left), Register(right), _]) => {
                let (index, table) = if self.indices[left].is_times_four { (left, right) } else { (right, left) };
                let table = self.constants.value(Register(table)).filter(|_| self.indices[index].is_times_four);
                table.map_or(Index::default(), |table| Index { table: Some(table), ..self.indices[index] })
            }
            (Op::Srli, [_, Register(source), Number(SCALE_SHIFT), _]) if self.indices[source].is_difference => {
                self.scaling = Some(instruction.address);
                Index::default()
            }
            (Op::Addx4, [_, Register(source), table, _]) => {
                Index { table: self.constants.value(table), ..self.indices[source] }
            }
            (Op::L32i | Op::L32iN, [_, Register(source), Number(offset), _]) => match self.indices[source] {
                index @ Index { table: Some(table), is_loaded: false, .. } => {
                    Index { table: Some(table.wrapping_add_signed(offset)), is_loaded: true, ..index }
                }
                _ => Index::default(),
            },
            _ => Index::default(),
        };
        if let Some(written) = instruction.written() {
            self.indices[written] = index;
        }
        self.constants.step(instruction);
        Some(instruction.next())
    }

    /// Notes the bound, and gives the edge on which the index is within it.
    fn check_bound(&mut self, branch: Instruction) -> Option<u32> {
        let (taken, next) = (branch.target()?, branch.next());
        let (below, not_below) = if matches!(branch.op, Op::Bltu | Op::Bltui) { (taken, next) } else { (next, taken) };
        let [left, right, ..] = branch.operands();
        let (index, count, inside, outside) = match (self.constants.value(left), self.constants.value(right)) {
            (Some(last), None) => (right, last.checked_add(1)?, not_below, below),
            (None, Some(count)) => (left, count, below, not_below),
            _ => return None,
        };
        let Register(index) = index else { return None };
        self.indices[index].bound = Some((count, outside));
        Some(inside)
    }

    fn style(&self) -> Option<Style> {
        match self.jump {
            _ if self.scaling.is_some() => Some(Style::BaseSubtraction),
            Some((_, Index { bias: Some(0..OPCODES), bound: Some(_), .. })) => Some(Style::BiasedTable),
            jump => jump.map(|_| Style::Table),
        }
    }

    /// The table that the `jx` goes through.
    fn table(&self, images: Images) -> Option<Table> {
        let (_, index) = self.jump?;
        let offset = index.table?.checked_sub(DATA_BASE)? as usize;
        let Some((count, outside)) = index.bound else { return table::run_at(images, offset) };
        let beyond = images.code.decode(outside).filter(|jump| jump.op == Op::J).and_then(Instruction::target);
        let entries = table::entries(images, offset, count as usize)?;
        let default = beyond.into_iter().chain([outside]).find(|default| entries.contains(default));
        Some(match self.style()? {
            Style::BiasedTable => Table::new(offset, entries, default, index.bias.map(|bias| bias as u32)),
            _ => Table::new(offset, entries.clone(), default.or_else(|| table::commonest(&entries)), None),
        })
    }

    /// `usual` gives the table of a base subtraction whose code does not name one.
    fn site(&self, images: Images, address: u32, usual: impl FnOnce() -> Option<Table>) -> Option<Site> {
        let style = self.style()?;
        let table = match style {
            Style::BaseSubtraction => self.table(images).or_else(usual),
            _ => Some(self.table(images)?),
        };
        let opcodes =
            table.iter().flat_map(|table| table.slots.iter().filter_map(|slot| Some(table.bias? + *slot as u32)));
        Some(Site { address, style, opcodes: opcodes.collect(), hidden_arms: 0, table })
    }
}

/// The dispatch at or shortly after `address`.
pub(super) fn read(images: Images, address: u32) -> Option<Site> {
    Walk::from(images.code, address).site(images, address, || table::usual(images))
}

/// Every dispatch through a table, found from its `jx` or its `srli` backwards.
pub(super) fn scan(images: Images) -> Vec<Site> {
    let code = images.code;
    let jumps = memchr::memchr_iter(0xa0, code.bytes).filter(|at| matches!(code.bytes[*at..], [_, 0..16, 0, ..]));
    let shifts = memchr::memchr_iter(0x41, code.bytes).filter_map(|at| at.checked_sub(2));
    let shifts = shifts.filter(|at| [code.bytes[*at] & 0xf, code.bytes[at + 1] & 0xf] == [0, SCALE_SHIFT as u8]);
    let usual = std::cell::LazyCell::new(|| table::usual(images));
    let site_before = |end: u32, openers: &[Op]| {
        let opens = |start: &u32| code.decode(*start).is_some_and(|first| openers.contains(&first.op));
        let starts = (1..=MOST_BYTES).rev().map(|back| end.wrapping_sub(back)).filter(opens);
        let walks = starts.map(|start| (start, Walk::from(code, start)));
        let reaching =
            walks.filter(|(_, walk)| walk.scaling == Some(end) || walk.jump.is_some_and(|(jump, _)| jump == end));
        // Of the starts that tell the most, the last is the nearest.
        let (start, walk) = reaching.max_by_key(|(_, walk)| {
            (walk.style() != Some(Style::Table), walk.jump.is_some_and(|(_, index)| index.bound.is_some()))
        })?;
        walk.site(images, start, || usual.clone())
    };
    let jumps = jumps.take(MOST_CANDIDATES).filter_map(|at| site_before(code.address(at), OPENERS));
    let shifts = shifts.take(MOST_CANDIDATES).filter_map(|at| site_before(code.address(at), &[Op::Sub]));
    jumps.chain(shifts).collect()
}
