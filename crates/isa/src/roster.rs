//! Which engine of which generation takes which opcode.

use crate::{Engine, Form, Generation};

/// The sets of generations and of engines that the table's rows use.
pub(crate) mod sets {
    use crate::{Engine, Generation};

    pub const V2: u8 = 1 << Generation::Sunda as u8;
    pub const V5: u8 = 1 << Generation::Maverick as u8;
    pub const V2_ON: u8 = u8::MAX;
    pub const V3_ON: u8 = u8::MAX << Generation::Cayman as u8;
    pub const V4_ON: u8 = u8::MAX << Generation::Mariana as u8;

    pub const PE: u8 = 1 << Engine::Pe as u8;
    pub const ACT: u8 = 1 << Engine::Act as u8;
    pub const POOL: u8 = 1 << Engine::Pool as u8;
    pub const DVE: u8 = 1 << Engine::Dve as u8;
    pub const ALL: u8 = 0x1f;
    pub const UNKNOWN: u8 = 0x40;
    pub const PSEUDO: u8 = 0x80;
}

/// The generations for which PE's whole dispatch table is public, so that any other opcode is bad there.
const WHOLE_PE_TABLE: u8 = sets::V3_ON & !sets::V5;

/// The activation opcodes that keep their numbers where DVE takes over, but have no known handler.
const NOT_FOLDED: [u8; 3] = [0x21, 0x22, 0x24];

/// How an opcode stands with an engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Membership {
    /// Not on the engine's roster: running it is the fault Bad Opcode.
    Absent,
    /// The generation has it, but whether this engine takes it is not public.
    Unknown,
    /// On the engine's roster.
    Listed,
    /// A pseudo-instruction, which the loader replaces. These stand outside the rosters.
    Pseudo,
}

impl Form {
    /// Whether a generation has this instruction.
    #[inline]
    pub fn exists_on(&self, generation: Generation) -> bool {
        self.generations >> generation as u8 & 1 != 0
    }

    /// Whether it is a pseudo-instruction.
    pub fn is_pseudo(&self) -> bool {
        self.engines == sets::PSEUDO
    }

    /// How it stands with an engine.
    #[inline]
    pub fn membership(&self, generation: Generation, engine: Engine) -> Membership {
        let has = |engine| generation.engines().contains(&engine);
        let is_too_early =
            |&(late, since): &(u8, u8)| late >> engine as u8 & 1 != 0 && since >> generation as u8 & 1 == 0;
        if !self.exists_on(generation) || !has(engine) || self.late_engines.iter().any(is_too_early) {
            return Membership::Absent;
        }
        let whole_table = engine == Engine::Pe && WHOLE_PE_TABLE >> generation as u8 & 1 != 0;
        let folded = engine == Engine::Dve && !has(Engine::Act) && self.engines & sets::ACT != 0;
        match self.engines {
            sets::PSEUDO => Membership::Pseudo,
            sets::UNKNOWN if !whole_table => Membership::Unknown,
            _ if folded && NOT_FOLDED.contains(&self.opcode) => Membership::Unknown,
            engines if folded || engines >> engine as u8 & 1 != 0 => Membership::Listed,
            _ => Membership::Absent,
        }
    }
}

impl Generation {
    /// How an opcode stands with one of this generation's engines.
    #[inline]
    pub fn membership(self, engine: Engine, opcode: u8) -> Membership {
        Form::of(opcode).iter().map(|form| form.membership(self, engine)).max().unwrap_or(Membership::Absent)
    }

    /// The instructions that an engine is known to take, in the order of their opcodes.
    pub fn roster(self, engine: Engine) -> impl Iterator<Item = &'static Form> {
        Form::all().iter().filter(move |form| form.membership(self, engine) == Membership::Listed)
    }
}
