//! Layouts of the pseudo-instructions that are not transfers.

use super::control::{DATA, word_type};
use crate::field::*;
use crate::*;

layouts! {
    /// A label.
    Label {
        id: u32 = at(12).symbol(Symbol::Label).required(), "What branches call the next instruction";
        align: bool = at(16), "Aligns that instruction to a cache line";
    }

    /// The sequencer's load and store, on a variable.
    VariableAccess {
        data: Data = DATA, "A register for each element, or the elements to store";
        address: VariableAddress = at(16).required(), "The variable and the offset of the first element";
        dtype: Dtype = word_type(12), "The type of the elements";
        counts: [u8; 2] = at(14).or(1), "The inner and outer counts";
        steps: [i32; 2] = at(24).or(1), "The inner and outer steps, in elements";
    }

    /// The load of a set of activation tables, by name.
    LoadFunctionSet {
        name: Name<32> = at(12).required(), "The set";
    }

    /// The seeding of the random generator.
    SetRngSeed {
        seed: u32 = at(16), "The seed";
        source: u8 = at(12), "Where the seed comes from";
    }

    /// The start of a function.
    FunctionBegin {
        name: Name<36> = at(12).required(), "The function";
        reset_semaphores: bool = at(48), "Its return resets the semaphores";
        return_registers: [u8; 2] = register(49), "The registers with the return address, low and high";
    }

    /// The call of a function.
    FunctionCall {
        name: Name<36> = at(12).required(), "The function";
        arguments: u32 = at(48).symbol(Symbol::Variable), "The address table that the function gets; 0 for none";
    }

    /// The barrier between two cores.
    CoreBarrier {
        semaphore: u32 = semaphore(16).or(1), "The semaphore that each core raises on the other";
        id: u32 = at(12), "Tells one barrier from another";
    }

    /// A prefetch hint for a branch of the same stream.
    BranchHint {
        branch: u64 = at(16), "The position of the branch";
        not_taken: bool = at(12), "The outcome expected";
    }

    /// A notice about a variable.
    TensorCompletion {
        variable: u32 = at(12).symbol(Symbol::Variable).required(), "The variable";
        mode: u8 = at(16), "1 is a read for debugging";
    }

    /// A request to the loader.
    LoaderRequest {
        kind: Request = at(12).required(), "What is asked for";
        library: u32 = at(16), "The library to reload";
    }
}
