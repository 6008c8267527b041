//! `wrapped_neff.hlo`: an XLA module, one of whose instructions carries a whole NEFF.

use std::io::Read;

use bytes::Bytes;
use prost::Message;

use crate::error::{Result, ensure, error};

/// The tag of the module's name, with which its file starts.
const FIRST_BYTE: u8 = 0x0a;
const CALL_TARGET: &[u8] = b"AwsNeuronNeff";
/// The limit of any protobuf message.
const MOST_BYTES: u64 = 2 << 30;

#[derive(Message)]
struct Module {
    #[prost(message, repeated, tag = "3")]
    computations: Vec<Computation>,
}

#[derive(Message)]
struct Computation {
    #[prost(message, repeated, tag = "2")]
    instructions: Vec<Instruction>,
}

#[derive(Message)]
struct Instruction {
    #[prost(bytes = "bytes", tag = "28")]
    custom_call_target: Bytes,
    #[prost(bytes = "bytes", tag = "43")]
    backend_config: Bytes,
}

/// Whether a file that starts with these bytes may be a module. A NEFF of packaging version 10 would have the same
/// first byte, but zeros after it.
pub(crate) fn is_module(start: &[u8]) -> bool {
    start.first() == Some(&FIRST_BYTE) && start.get(1..8) != Some(&[0; 7])
}

/// The NEFF in a module's file, whose `length` is known unless it is a pipe.
pub(crate) fn unwrap(file: impl Read, length: Option<u64>) -> Result<Bytes> {
    ensure!(length.is_none_or(|length| length <= MOST_BYTES), "not a NEFF, and too large for an HLO module");
    let mut bytes = Vec::new();
    file.take(MOST_BYTES).read_to_end(&mut bytes)?;
    let module = Module::decode(Bytes::from(bytes))
        .map_err(|_| error!("the file is truncated, or is neither a NEFF nor an HLO module that wraps one"))?;
    let instructions = module.computations.into_iter().flat_map(|computation| computation.instructions);
    let calls = instructions.filter(|it| it.custom_call_target == CALL_TARGET);
    let mut neffs = Vec::from_iter(calls.map(|call| call.backend_config));
    neffs.dedup();
    ensure!(neffs.len() <= 1, "this HLO module wraps several NEFFs, and Hadal runs one at a time");
    neffs.pop().ok_or_else(|| error!("this HLO module is not compiled: unlike a wrapped_neff.hlo, it holds no NEFF"))
}
