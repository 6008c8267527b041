//! Names for the numbers in an instruction, which only its program knows.

/// What a number in an instruction stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Symbol {
    /// A variable, by its id.
    Variable,
    /// A variable, by its position in the program's address table.
    TableEntry,
    /// A label of the same stream.
    Label,
    /// A set of activation tables, by its position in the engine's list.
    TableSet,
    /// A semaphore.
    Semaphore,
    /// A register.
    Register,
}

/// The names that a program gives to numbers. `()` has none, and the text then has the numbers.
pub trait Symbols {
    /// The name to print for a number. It is used only if [`Self::id`] leads back to the same number.
    fn name(&self, _kind: Symbol, _id: u32) -> Option<&str> {
        None
    }

    /// The number that a name stands for.
    fn id(&self, _kind: Symbol, _name: &str) -> Option<u32> {
        None
    }

    /// The id of the variable that is the core's SBUF, which the text calls `sbuf`.
    fn sbuf(&self) -> u32 {
        0
    }
}

impl Symbols for () {}
