//! Collectives on tensors, with no program: `nrta_cc_prepare` and `nrta_cc_schedule`.
//!
//! Each becomes a program of one collective, and so gives the bits that a client's own program would.

use std::ffi::c_int;
use std::fmt;

use hadal_machine::{Format, Link, Options, Program, World};

use crate::asynchronous::{Kind as UnitKind, Report, Request};
use crate::boundary::{In, Out, with_stack};
use crate::communicator::{Party, Purpose};
use crate::model::format_of;
use crate::runtime::{Handle, runtime};
use crate::settings::Timeout;
use crate::status::{Failure, Outcome, Status, ensure};
use crate::tensor::Tensor;

#[repr(C)]
struct Group {
    members: In<u32>,
    position: u32,
    size: u32,
    rank: u32,
    ranks: u32,
    core: u32,
}

#[repr(C)]
struct List {
    tensors: In<Handle>,
    count: usize,
}

/// A reduction has the name of its operator.
#[derive(Clone, Copy)]
enum Kind {
    AllGather,
    AllReduce(&'static str),
    ReduceScatter(&'static str),
}

impl Kind {
    fn numbered(kind: u32, operator: u32) -> Outcome<Self> {
        let reduction = match operator {
            0 => Ok("add"),
            1 => Err(Failure::new(Status::FAILURE, "Hadal does not model a reduction by fma")),
            2 => Ok("max"),
            3 => Ok("min"),
            _ => Err(Failure::new(Status::INVALID, format_args!("there is no operator {operator}"))),
        };
        match kind {
            0 => Ok(Self::AllGather),
            1 => reduction.map(Self::AllReduce),
            2 => reduction.map(Self::ReduceScatter),
            _ => Err(Failure::new(Status::INVALID, format_args!("there is no kind of collective {kind}"))),
        }
    }
}

/// As assembly has it.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::AllGather => write!(f, "kind=all_gather"),
            Self::AllReduce(reduction) => write!(f, "kind=all_reduce op={reduction}"),
            Self::ReduceScatter(reduction) => write!(f, "kind=reduce_scatter op={reduction}"),
        }
    }
}

/// The operands of one operation. Each is one tensor, or a tensor for each of its blocks.
struct Operands {
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
}

fn bytes_in(tensors: &[Tensor]) -> usize {
    tensors.iter().map(Tensor::size).sum()
}

/// What `nrta_cc_prepare` makes.
pub struct Collective {
    core: u32,
    party: Party,
    /// What all members must agree on.
    description: String,
    operations: Vec<(Program, Operands)>,
    timeout: Timeout,
}

/// Pairs the tensors of two lists, and checks their sizes.
fn operations(kind: Kind, format: Format, size: usize, all: Operands) -> Outcome<Vec<Operands>> {
    let is_whole = |tensor: &Tensor| tensor.size() > 0 && tensor.size().is_multiple_of(format.bytes());
    ensure!(
        all.inputs.iter().chain(&all.outputs).all(is_whole),
        INVALID,
        "a tensor is empty, or ends within an element of {format}"
    );
    let are_blocks = |list: &[Tensor]| list.len() == size && list.iter().all(|it| it.size() == list[0].size());
    let operations = match (kind, all.inputs.len(), all.outputs.len()) {
        (_, inputs @ 1.., outputs) if inputs == outputs => {
            let pair = |(input, output)| Operands { inputs: vec![input], outputs: vec![output] };
            all.inputs.into_iter().zip(all.outputs).map(pair).collect()
        }
        (Kind::AllGather, 1, _) if are_blocks(&all.outputs) => vec![all],
        (Kind::ReduceScatter(_), _, 1) if are_blocks(&all.inputs) => vec![all],
        (_, inputs, outputs) => {
            let message = format!("{inputs} inputs and {outputs} outputs are neither pairs nor {size} equal blocks");
            return Err(Failure::new(Status::INVALID, message));
        }
    };
    for Operands { inputs, outputs } in &operations {
        let (input, output) = (bytes_in(inputs), bytes_in(outputs));
        let fits = match kind {
            Kind::AllGather => output == input * size,
            Kind::AllReduce(_) => output == input,
            Kind::ReduceScatter(_) => output * size == input,
        };
        ensure!(fits, INVALID, "among {size} ranks, an input of {input} bytes cannot give an output of {output}");
    }
    Ok(operations)
}

fn program(kind: Kind, format: Format, Operands { inputs, outputs }: &Operands) -> Outcome<Program> {
    let [source, result] = [inputs, outputs].map(|tensors| bytes_in(tensors) / format.bytes());
    let text = format!(
        ".target trn2
        .input source {format}[{source}]
        .output result {format}[{result}]
        .engine pool
        trigger_collective2 {kind} src=source[{source}] dtype={format} update=s8+1
        collective_extension dst=result[{result}]
        nop wait=s8>=1"
    );
    let assembled = hadal_asm::assemble(&text, "nrta_cc_prepare").map_err(|why| Failure::new(Status::INVALID, why))?;
    Ok(Program::new(assembled.neff)?)
}

impl Collective {
    fn run(&self, queue: usize) -> Outcome {
        self.party.meet(Purpose::Queue(queue), &self.description, self.timeout, |meeting| {
            let link = Link::new(meeting);
            for (program, Operands { inputs, outputs }) in &self.operations {
                let bytes = match &inputs[..] {
                    [whole] => whole.bytes()?,
                    blocks => blocks.iter().map(Tensor::bytes).collect::<Outcome<Vec<_>>>()?.concat().into(),
                };
                let source = hadal_machine::Tensor::from_bytes(program.inputs()[0].clone(), bytes);
                let source = source.map_err(|why| Failure::new(Status::INVALID, why))?;
                let results = World::join(program, vec![source], &link, &Options::default())?.run()?;
                let blocks = results[0][0].as_bytes().chunks(outputs[0].size());
                outputs.iter().zip(blocks).try_for_each(|(output, block)| output.fill(block))?;
            }
            Ok(())
        })
    }
}

/// # Safety
/// The list, unless it is null, has as many tensors as it says.
unsafe fn tensors(list: &In<List>, core: u32) -> Outcome<Vec<Tensor>> {
    let on_core = |&handle| Tensor::of(handle).and_then(|it| it.ensure_on(core, "a tensor").map(|()| it));
    // SAFETY: the caller's promise.
    unsafe { list.slice(1).and_then(|list| list[0].tensors.slice(list[0].count)) }?.iter().map(on_core).collect()
}

exports! { "NRT_3.0.0":
    fn nrta_cc_prepare(
        group: In<Group>, inputs: In<List>, outputs: In<List>, dtype: u32, operator: u32, kind: u32, context: Out<Handle>
    ) {
        let (context, kind, format) = (context.checked()?, Kind::numbered(kind, operator)?, format_of(dtype)?);
        // SAFETY: the caller gives a group, with as many members as it says.
        let (group, members) = unsafe { group.slice(1).and_then(|it| Ok((&it[0], it[0].members.slice(it[0].size as usize)?))) }?;
        let &Group { position, rank, ranks, core, .. } = group;
        let world = runtime(|runtime| {
            let is_ready = runtime.has_communicator(runtime.core(core, Status::INVALID)?) || ranks == 1;
            ensure!(is_ready, INVALID, "core {core} has no communicator; call nrt_cc_global_comm_init");
            runtime.party(core, rank, ranks)
        })?;
        let party = world.group(members, position as usize)?;
        // SAFETY: the caller gives lists.
        let all = unsafe { Operands { inputs: tensors(&inputs, core)?, outputs: tensors(&outputs, core)? } };
        let operations = operations(kind, format, party.size(), all)?;
        let sizes = Vec::from_iter(operations.iter().map(|it| bytes_in(&it.inputs)));
        let description = format!("`{kind}` on {sizes:?} bytes of {format}");
        let with_program = |operands| Ok((with_stack(|| program(kind, format, &operands))?, operands));
        let operations = operations.into_iter().map(with_program).collect::<Outcome<_>>()?;
        let collective = Collective { core, party, description, operations, timeout: Timeout::read()? };
        runtime(|runtime| context.set(runtime.collectives.add(collective.into())))
    }

    /// Takes the context over, and makes the caller's null.
    fn nrta_cc_schedule(context: Out<Handle>, queue: c_int, report: Report, sequence: Out<u64>) {
        // SAFETY: the caller's variable holds a handle.
        let handle = unsafe { context.get() }?;
        let collective = runtime(|runtime| runtime.collectives.get(handle).cloned())?;
        let request = Request { core: -1, queue, report, sequence };
        request.schedule(collective.core, UnitKind::Collectives, move || with_stack(|| collective.run(queue as usize)))?;
        runtime(|runtime| runtime.collectives.remove(handle)).and_then(|_| context.set(Handle::NULL))
    }
}
