//! Tests of the assembler through its public interface.

mod builder;
mod collectives;
mod folders;
mod language;
mod text;
mod tiles;

use hadal_asm::{Diagnostic, Error, Loaded};

/// Assembles statements between a target and one instruction.
fn program(statements: &str) -> Result<Loaded, Error> {
    hadal_asm::assemble(&format!(".target trn2\n{statements}\n.engine sp\nnop"), "test.hasm")
}

#[track_caller]
fn assembled(statements: &str) -> Loaded {
    program(statements).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
fn refused(statements: &str) -> Diagnostic {
    match program(statements) {
        Err(Error::Syntax(diagnostic)) => *diagnostic,
        other => panic!("{statements}: expected a syntax error, got {:?}", other.map(drop)),
    }
}
