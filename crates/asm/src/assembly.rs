//! Writes a whole program as one assembly file.

use std::collections::HashMap;
use std::fmt::{self, Display, Write, from_fn};

use hadal_isa::{Engine, Function};
use hadal_neff::{
    ActivationSet, Collectives, Core, DmaOp, ENGINES, Fp8Config, Neff, Queue, SourceLine, Tensor, Variable,
    VariableKind,
};
use hadal_numerics::activation::Set;

use crate::builder::CORES;
use crate::language::cursor::quoted;
use crate::language::unroll::VERSION;
use crate::listing::descriptor;
use crate::program::{KINDS, is_declaration};
use crate::stream::{Printer, write_source};
use crate::tiles::layout;
use crate::{CoreBuilder, Error, Loaded, TensorType, limits, own_tables, tensor_bytes};

/// Written as text, a constant takes about three times its size.
const CONSTANT_BYTES: u64 = limits::TEXT_BYTES / 4;
const WORDS_IN_A_LINE: usize = 8;

pub(crate) fn write(loaded: &Loaded) -> Result<String, Error> {
    if let Some(what) = obstacle(&loaded.neff) {
        return Err(Error::Inexpressible(what));
    }
    let text = from_fn(|f| program(f, loaded)).to_string();
    let directives = text.lines().filter_map(|line| line.trim_start().strip_prefix('.')?.split(' ').next());
    let within = text.len() as u64 <= limits::TEXT_BYTES
        && text.lines().count() as u64 <= limits::STATEMENTS
        && directives.filter(|name| is_declaration(name)).count() <= limits::DECLARATIONS;
    if within { Ok(text) } else { Err(Error::Inexpressible("more statements than a file may hold".into())) }
}

/// Something in the program that assembly has no words for.
fn obstacle(neff: &Neff) -> Option<String> {
    let declarable = |tensor: &Tensor| {
        TensorType::named(&tensor.dtype).is_some_and(|format| tensor_bytes(format, &tensor.shape).is_ok())
    };
    if let Some(Tensor { name, dtype, shape, .. }) =
        neff.inputs.iter().chain(&neff.outputs).find(|one| !declarable(one))
    {
        return Some(format!("the tensor {name:?} of {dtype:?} {shape:?}"));
    }
    let variables = || neff.cores.iter().flat_map(|core| &core.variables);
    let constants = variables().filter(|variable| matches!(variable.kind, VariableKind::Constant(_)));
    if constants.map(|constant| constant.size).sum::<u64>() > CONSTANT_BYTES {
        return Some(format!("more than {} MiB of constants", CONSTANT_BYTES >> 20));
    } else if neff.cores.len() > CORES {
        return Some(format!("{} cores", neff.cores.len()));
    }
    neff.cores.iter().enumerate().find_map(|(index, core)| core_obstacle(index, core))
}

fn core_obstacle(index: usize, core: &Core) -> Option<String> {
    let declarable = |(id, Variable { name, size, kind }): &(usize, &Variable)| match kind {
        VariableKind::StateBuffer => *id == CoreBuilder::SBUF as usize && name == CoreBuilder::SBUF_NAME,
        _ if *id == CoreBuilder::SBUF as usize || name.is_empty() => false,
        VariableKind::Input(_) | VariableKind::Output(_) | VariableKind::Pointer(_) | VariableKind::List(_) => true,
        VariableKind::Constant(_) | VariableKind::Temporary | VariableKind::Scratch { area: 0, .. } => *size > 0,
        VariableKind::DgeTable(_) => true,
        VariableKind::Remote { core, .. } => *core != index,
        _ => false,
    };
    if let Some((_, variable)) = core.variables.iter().enumerate().find(|variable| !declarable(variable)) {
        return Some(format!("the variable {:?}", variable.name));
    }
    if let Some(queue) = core.queues.iter().find(|queue| queue.owner.is_none() || !KINDS.contains(&&*queue.kind)) {
        return Some(format!("the queue {:?}", queue.name));
    }
    let mut descriptors = core.streams.iter().flat_map(|stream| &stream.blocks).flat_map(|block| &block.descriptors);
    descriptors.find_map(|one| if let DmaOp::Unknown(what) = &one.op { Some(what.to_string()) } else { None })
}

fn program(f: &mut impl Write, loaded: &Loaded) -> fmt::Result {
    let neff = &loaded.neff;
    writeln!(f, ".hadal {VERSION}\n.target {}", loaded.generation)?;
    for (index, core) in neff.cores.iter().enumerate().filter(|(_, core)| !has_natural_ids(neff, core)) {
        let names = Vec::from_iter(core.variables.iter().skip(1).map(|variable| quoted(&variable.name)));
        writeln!(f, ".core {index}\n.ids [{}]", names.join(", "))?;
    }
    let typed = |Tensor { name, dtype, shape, .. }: &Tensor| {
        format!("{} {}{shape:?}", quoted(name), TensorType::named(dtype).map_or("", TensorType::short_name))
    };
    neff.inputs.iter().try_for_each(|input| writeln!(f, ".input {}", typed(input)))?;
    for output in &neff.outputs {
        let alias = output.alias.map(|input| format!(" alias={}", quoted(&neff.inputs[input].name)));
        writeln!(f, ".output {}{}", typed(output), alias.unwrap_or_default())?;
    }
    for (index, core) in neff.cores.iter().enumerate() {
        writeln!(f, "\n.core {index}")?;
        declarations(f, core)?;
        let printer = Printer::new(loaded, index);
        for (engine, stream) in Engine::ALL.into_iter().zip(&core.streams) {
            if !stream.is_empty() || !stream.blocks.is_empty() {
                writeln!(f, "\n.engine {}", ENGINES[engine as usize])?;
                let line = blocks(f, neff, index, engine)?;
                printer.write(f, engine, line)?;
            }
        }
    }
    Ok(())
}

/// Whether declaring the inputs, the outputs and then the rest gives each variable the id that it has.
fn has_natural_ids(neff: &Neff, core: &Core) -> bool {
    let tensors = Vec::from_iter(neff.inputs.iter().chain(&neff.outputs).map(|tensor| &tensor.name));
    let refers_back = |(variable, id): (&Variable, u32)| match &variable.kind {
        VariableKind::Pointer(target) => *target < id,
        VariableKind::DgeTable(ids) | VariableKind::List(ids) => ids.iter().all(|&other| other < id),
        // Its plain name would be taken from a later variable.
        VariableKind::Remote { .. } => false,
        _ => true,
    };
    core.variables.iter().skip(1).take(tensors.len()).map(|variable| &variable.name).eq(tensors)
        && core.variables.iter().zip(0..).all(refers_back)
}

fn declarations(f: &mut impl Write, core: &Core) -> fmt::Result {
    let mut has_table = false;
    for one in &core.variables {
        variable(f, core, one, has_table)?;
        has_table |= matches!(one.kind, VariableKind::DgeTable(_));
    }
    core.queues.iter().try_for_each(|one| queue(f, one))?;
    let Collectives { replica_groups, src_target_pairs, streams } = &core.collectives;
    replica_groups.iter().try_for_each(|groups| writeln!(f, ".groups {groups:?}"))?;
    src_target_pairs.iter().try_for_each(|pairs| writeln!(f, ".pairs {pairs:?}"))?;
    if *streams > 0 {
        writeln!(f, ".streams {streams}")?;
    }
    if let Some(Fp8Config { emax_fp8_e4m3, emax_fp8_e5m2, fp8_range_extension, ocp_sat, fp8_sis, fp8_sns }) = core.fp8 {
        write!(f, ".fp8 emax_fp8_e4m3={emax_fp8_e4m3} emax_fp8_e5m2={emax_fp8_e5m2}")?;
        writeln!(
            f,
            " fp8_range_extension={fp8_range_extension} ocp_sat={ocp_sat} fp8_sis={fp8_sis} fp8_sns={fp8_sns}"
        )?;
    }
    core.activation_sets.iter().try_for_each(|set| tables(f, set))?;
    for (directive, names) in [("semaphore", &core.names.semaphores), ("register", &core.names.registers)] {
        names.iter().try_for_each(|(name, number)| writeln!(f, ".{directive} {} = {number}", quoted(name)))?;
    }
    for tile in &core.names.tiles {
        write!(f, ".tile {} {}", quoted(&tile.name), layout(tile))?;
        if let Some(SourceLine { file, line, kernel }) = &tile.line {
            write!(f, " file={} line={line}", quoted(file))?;
            kernel.iter().try_for_each(|kernel| write!(f, " kernel={}", quoted(kernel)))?;
        }
        writeln!(f)?;
    }
    Ok(())
}

fn variable(f: &mut impl Write, core: &Core, Variable { name, size, kind }: &Variable, has_table: bool) -> fmt::Result {
    let named = |id: &u32| quoted(&core.variables[*id as usize].name);
    let listed = |ids: &[u32]| Vec::from_iter(ids.iter().map(named)).join(", ");
    let (plain, name) = (name.rsplit_once('{').map_or("", |(plain, _)| plain), quoted(name));
    match kind {
        VariableKind::Constant(bytes) => writeln!(f, ".constant {name} {}", values(bytes)),
        VariableKind::Scratch { offset, .. } => writeln!(f, ".scratch {name} u8[{size}] offset={offset:#x}"),
        VariableKind::Temporary => writeln!(f, ".temporary {name} u8[{size}]"),
        VariableKind::Pointer(target) => writeln!(f, ".pointer {name} = {}", named(target)),
        VariableKind::DgeTable(ids) if has_table => writeln!(f, ".arguments {name} = [{}]", listed(ids)),
        VariableKind::DgeTable(ids) => writeln!(f, ".addresses {name} = [{}]", listed(ids)),
        VariableKind::List(ids) => writeln!(f, ".list {name} = [{}]", listed(ids)),
        VariableKind::Remote { .. } => writeln!(f, ".remote {}", quoted(plain)),
        _ => Ok(()),
    }
}

/// `TYPE[COUNT] = VALUES` for these bytes.
fn values(bytes: &[u8]) -> impl Display {
    from_fn(move |f| {
        let width = if bytes.len().is_multiple_of(4) { 4 } else { 1 };
        write!(f, "u{}[{}] =", 8 * width, bytes.len() / width)?;
        let uniform = bytes.chunks(width).all(|word| *word == bytes[..width]);
        for (index, word) in bytes.chunks(width).take(if uniform { 1 } else { usize::MAX }).enumerate() {
            f.write_str(if index == 0 { "" } else { "," })?;
            f.write_str(if !uniform && index % WORDS_IN_A_LINE == 0 { "\n    " } else { " " })?;
            write!(f, "{:#x}", word.iter().rfold(0u32, |word, &byte| word << 8 | u32::from(byte)))?;
        }
        Ok(())
    })
}

fn queue(f: &mut impl Write, queue: &Queue) -> fmt::Result {
    let Queue { name, kind, owner, num_queues, semaphores, instances, indirect_memcpy, descriptor_scratch } = queue;
    write!(f, ".queue {} kind={kind} owner={} engines={num_queues}", quoted(name), ENGINES[owner.unwrap_or(0)])?;
    if !semaphores.is_empty() {
        write!(f, " semaphores={semaphores:?}")?;
    }
    if !instances.is_empty() {
        write!(f, " instances=[{}]", Vec::from_iter(instances.iter().map(|name| quoted(name))).join(", "))?;
    }
    descriptor_scratch.iter().try_for_each(|bytes| write!(f, " scratch=[{}, {}]", bytes.start, bytes.end))?;
    writeln!(f, "{}", if *indirect_memcpy { " indirect=true" } else { "" })
}

/// A set by its functions if Hadal would make the very same one, and otherwise by its bytes.
fn tables(f: &mut impl Write, set: &ActivationSet) -> fmt::Result {
    let (name, parsed) = (quoted(&set.name), Set::parse(&set.profile, &set.buckets, &set.control));
    let functions = Vec::from_iter(parsed.iter().flat_map(Set::ids).map(Function));
    let nameable = functions.iter().all(|function| function.is_known());
    if nameable && own_tables(&set.name, &functions).is_ok_and(|own| own == *set) {
        return writeln!(
            f,
            ".tables {name} = [{}]",
            Vec::from_iter(functions.iter().map(Function::to_string)).join(", ")
        );
    }
    let files = [("profile", &set.profile), ("buckets", &set.buckets), ("control", &set.control)];
    let mut given = files.into_iter().filter(|(_, bytes)| !bytes.is_empty());
    given.clone().try_for_each(|(part, bytes)| writeln!(f, ".values {part} {}", values(bytes)))?;
    write!(f, ".tables {name}")?;
    given.try_for_each(|(part, _)| write!(f, " {part}={part}"))?;
    writeln!(f)
}

/// Writes an engine's static blocks, and returns the source line that is then in force.
fn blocks<'a>(
    f: &mut impl Write,
    neff: &'a Neff,
    index: usize,
    engine: Engine,
) -> Result<Option<&'a SourceLine>, fmt::Error> {
    let core = &neff.cores[index];
    let (stream, mut functions, mut line) = (&core.streams[engine as usize], HashMap::new(), None);
    for (position, block) in stream.blocks.iter().enumerate() {
        write_source(f, &mut line, neff.block_source_line(index, engine as usize, position))?;
        let ring = core.queues[block.queue].ring(block.instance);
        write!(f, ".block {} id={}", quoted(ring), block.id)?;
        if let Some(function) = block.function.filter(|&now| functions.insert(ring, now) != Some(now)) {
            write!(f, " function={}", quoted(&stream.functions[function]))?;
        }
        block.semaphore.iter().try_for_each(|semaphore| write!(f, " semaphore=s{semaphore}"))?;
        block.event.iter().try_for_each(|event| write!(f, " event={event}"))?;
        if !block.remote_semaphores.is_empty() {
            write!(f, " remote={:?}", block.remote_semaphores)?;
        }
        writeln!(f)?;
        block.descriptors.iter().try_for_each(|one| writeln!(f, "    {}", descriptor(core, one, true)))?;
    }
    Ok(line)
}
