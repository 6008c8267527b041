//! The profiler's content-addressable memory, which sorts an engine's instructions by their first bytes.

use hadal_machine::observe::{Observer, View};
use hadal_machine::{Engine, Generation, Program, Site};

/// The entries that a CAM has.
pub const ENTRIES: usize = 64;

/// What the loader turns these pseudo-instructions into, where that is one instruction.
const AS_LOADED: [(u8, u8); 8] =
    [(0xc1, 0xa5), (0xc2, 0xa5), (0xc3, 0xa4), (0xcd, 0xab), (0xce, 0xaa), (0xd4, 0xb8), (0xdc, 0xa7), (0xdd, 0xb5)];
/// A label, the start of a function and an extension, which leave no instruction behind.
const NOT_LOADED: [u8; 3] = [0xcc, 0xd1, 0xda];

/// It matches an instruction whose first four bytes, the opcode lowest, agree with its key under its mask.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[allow(missing_docs)]
pub struct Entry {
    pub key: u32,
    pub mask: u32,
    pub enabled: bool,
}

impl Entry {
    /// Matches every instruction.
    pub const CATCH_ALL: Self = Self { key: 0, mask: 0, enabled: true };

    /// The published entries of an engine, and then the catch-all.
    pub fn defaults(generation: Generation, engine: Engine) -> Vec<Self> {
        let ranges: &[(u32, u32)] = match (generation, engine) {
            (_, Engine::Sp) => &[],
            (Generation::Cayman, _) => &[
                (0x01, 0x03),
                (0x06, 0x07),
                (0x21, 0x24),
                (0x41, 0x4c),
                (0x4e, 0x4e),
                (0x51, 0x54),
                (0x5e, 0x5e),
                (0x67, 0x68),
                (0xa0, 0xab),
                (0xb1, 0xb2),
                (0xb8, 0xb8),
                (0xbb, 0xbb),
                (0xbd, 0xbd),
            ],
            (Generation::Mariana | Generation::MarianaPlus, Engine::Pe) => &[
                (0x01, 0x03),
                (0x06, 0x07),
                (0x09, 0x0a),
                (0x9f, 0xa3),
                (0xa5, 0xa5),
                (0xa7, 0xab),
                (0xb1, 0xb2),
                (0xe4, 0xe4),
            ],
            (Generation::Maverick, Engine::Pe) => {
                &[(0x01, 0x02), (0x09, 0x0a), (0x9f, 0xa3), (0xa5, 0xa5), (0xa7, 0xab), (0xb1, 0xb2), (0xe4, 0xe4)]
            }
            _ => &[],
        };
        let opcodes = ranges.iter().flat_map(|&(first, last)| first..=last);
        opcodes.map(|key| Self { key, mask: 0xff, enabled: true }).chain([Self::CATCH_ALL]).collect()
    }
}

/// An observer that counts each instruction under the first enabled entry of its engine that matches it.
#[derive(Clone, Debug)]
pub struct Cam(Vec<[Vec<(Entry, u64)>; 5]>);

impl Cam {
    /// With each engine's [default entries](Entry::defaults).
    pub fn new(program: &Program) -> Self {
        Self::with_entries(program, |engine| Entry::defaults(program.generation(), engine))
    }

    /// With the first [`ENTRIES`] entries that the function gives for each engine.
    pub fn with_entries(program: &Program, entries: impl Fn(Engine) -> Vec<Entry>) -> Self {
        let core = Engine::ALL.map(|engine| entries(engine).into_iter().take(ENTRIES).map(|it| (it, 0)).collect());
        Self(vec![core; program.cores()])
    }

    /// An engine's entries, each with its matches so far.
    pub fn counts(&self, core: usize, engine: Engine) -> &[(Entry, u64)] {
        self.0.get(core).map_or(&[], |core| &core[engine as usize])
    }
}

impl Observer for Cam {
    /// This is the one call that comes exactly once for each instruction.
    fn breaks_at(&mut self, site: Site, view: &View) -> bool {
        let Some([opcode, length, debug, hint, ..]) = view.program().instruction(site).map(|it| it.encode()) else {
            return false;
        };
        let loaded = AS_LOADED.iter().find(|(pseudo, _)| *pseudo == opcode).map_or(opcode, |&(_, real)| real);
        let key = u32::from_le_bytes([loaded, length, debug, hint]);
        let mut entries = self.0[site.core][site.engine as usize].iter_mut().filter(|_| !NOT_LOADED.contains(&opcode));
        if let Some((_, count)) = entries.find(|(entry, _)| entry.enabled && (entry.key ^ key) & entry.mask == 0) {
            *count += 1;
        }
        false
    }
}
