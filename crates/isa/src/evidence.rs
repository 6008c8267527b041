//! What no real program has confirmed.

use std::fmt;

use crate::{Basis, Generation, Op};

/// An instruction, or a value of one of its fields, that is known only from documents or from third-party notes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Doubt {
    mnemonic: &'static str,
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.mnemonic)
    }
}

/// What no real program has confirmed of an encoded instruction.
pub fn doubts(generation: Generation, bytes: &[u8; 64]) -> impl Iterator<Item = Doubt> {
    let form = Op::read(generation, bytes).and_then(|op| op.form());
    form.filter(|form| form.basis > Basis::Programs).map(|form| Doubt { mnemonic: form.mnemonic }).into_iter()
}
