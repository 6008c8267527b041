//! A program as text for people to read.

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter, from_fn};

use hadal_isa::{Engine, Instruction, Op};
use hadal_neff::{Block, Core, Descriptor, DmaOp, Pattern, SourceLine, SourceNames, Tensor, VariableKind};

use crate::language::cursor::{escaped, quoted};
use crate::tiles::{TileNames, layout};
use crate::{CoreNames, Loaded};

/// Where the text of an instruction starts, behind its index.
const MARGIN: usize = 8;

pub(crate) fn write(f: &mut Formatter, loaded: &Loaded, wanted: &dyn Fn(usize, Engine) -> bool) -> fmt::Result {
    let neff = &loaded.neff;
    writeln!(f, "target    {}", loaded.generation)?;
    neff.compiler_version.iter().try_for_each(|version| writeln!(f, "compiler  {}", escaped(version)))?;
    for input in &neff.inputs {
        writeln!(f, "input     {}", tensor(input))?;
    }
    for output in &neff.outputs {
        write!(f, "output    {}", tensor(output))?;
        output.alias.iter().try_for_each(|&input| write!(f, " alias={}", quoted(&neff.inputs[input].name)))?;
        writeln!(f)?;
    }
    for (index, core) in neff.cores.iter().enumerate() {
        let engines = Vec::from_iter(Engine::ALL.into_iter().filter(|&engine| wanted(index, engine)));
        if !engines.is_empty() {
            writeln!(f, "\ncore {index}")?;
            variables(f, core)?;
            let (names, tiles) = (CoreNames::new(core), TileNames::of(&core.names.tiles));
            source_names(f, core, &tiles)?;
            engines.into_iter().try_for_each(|engine| stream(f, loaded, index, engine, (&names, &tiles)))?;
        }
    }
    Ok(())
}

fn tensor(Tensor { name, dtype, shape, .. }: &Tensor) -> impl Display {
    from_fn(move |f| write!(f, "{} {}{shape:?}", quoted(name), escaped(dtype)))
}

fn variables(f: &mut Formatter, core: &Core) -> fmt::Result {
    let members =
        |ids: &[u32]| Vec::from_iter(ids.iter().map(|&id| quoted(&core.variables[id as usize].name))).join(", ");
    let tables = core.variables.iter().filter(|variable| matches!(variable.kind, VariableKind::DgeTable(_))).count();
    for variable in &core.variables {
        let (name, size) = (quoted(&variable.name), variable.size);
        match &variable.kind {
            VariableKind::Constant(_) => writeln!(f, "  constant   {name}, {size} bytes")?,
            VariableKind::Scratch { offset, .. } => writeln!(f, "  scratch    {name}, {size} bytes at {offset:#x}")?,
            VariableKind::Temporary => writeln!(f, "  temporary  {name}, {size} bytes")?,
            VariableKind::Pointer(id) => {
                writeln!(f, "  pointer    {name} to {}", quoted(&core.variables[*id as usize].name))?;
            }
            VariableKind::Remote { core, .. } => writeln!(f, "  remote     {name}, of core {core}")?,
            VariableKind::List(ids) => writeln!(f, "  list       {name} of {}", members(ids))?,
            // Instructions show positions in such tables as numbers.
            VariableKind::DgeTable(ids) if tables > 1 => writeln!(f, "  table      {name} of {}", members(ids))?,
            VariableKind::Unknown(kind) => writeln!(f, "  {:10} {name}, {size} bytes", escaped(kind))?,
            _ => {}
        }
    }
    for (set, groups) in core.collectives.replica_groups.iter().enumerate() {
        match groups.iter().all(Vec::is_empty) {
            true => writeln!(f, "  groups     {set}: all ranks")?,
            false => writeln!(f, "  groups     {set}: {groups:?}")?,
        }
    }
    for (set, pairs) in core.collectives.src_target_pairs.iter().enumerate() {
        writeln!(f, "  pairs      {set}: {pairs:?}")?;
    }
    core.activation_sets.iter().try_for_each(|set| writeln!(f, "  tables     {}", quoted(&set.name)))
}

fn source_names(f: &mut Formatter, core: &Core, names: &TileNames) -> fmt::Result {
    let SourceNames { semaphores, registers, tiles, .. } = &core.names;
    semaphores.iter().try_for_each(|(name, number)| writeln!(f, "  semaphore  {} = s{number}", quoted(name)))?;
    registers.iter().try_for_each(|(name, number)| writeln!(f, "  register   {} = r{number}", quoted(name)))?;
    for (tile, id) in tiles.iter().zip(0..) {
        writeln!(f, "  tile       {} {}  ; {}", names.spell(id, tile), layout(tile), source(tile.line.as_ref()))?;
    }
    Ok(())
}

fn stream(
    f: &mut Formatter,
    loaded: &Loaded,
    core_index: usize,
    engine: Engine,
    (names, tiles): (&CoreNames, &TileNames),
) -> fmt::Result {
    let Loaded { neff, generation, .. } = loaded;
    let core = &neff.cores[core_index];
    let stream = &core.streams[engine as usize];
    let (slots, _) = stream.instructions.as_chunks();
    if slots.is_empty() {
        return Ok(());
    }
    let blocks = stream.blocks.iter().map(|block| {
        let ring = core.queues[block.queue].ring(block.instance);
        ((ring.as_bytes(), block.function.map(|function| stream.functions[function].as_bytes()), block.id), block)
    });
    let blocks: HashMap<_, _> = blocks.collect();
    let plural = if slots.len() == 1 { "" } else { "s" };
    writeln!(f, "\ncore {core_index} {engine}: {} instruction{plural}", slots.len())?;
    let (mut shown, mut function) = (None, None);
    for index in 0..slots.len() {
        let line = neff.source_line(core_index, engine as usize, index);
        if std::mem::replace(&mut shown, line) != line {
            writeln!(f, "{:MARGIN$}; {}", "", source(line))?;
        }
        let instruction = Instruction::decode_at(*generation, slots, index);
        write!(f, "{index:>0$}  {1}", MARGIN - 2, instruction.display(*generation, names))?;
        let touched = tiles.list(core.names.tiles_of(engine as usize, index));
        writeln!(f, "{}{touched}", if touched.is_empty() { "" } else { "  ; " })?;
        match instruction.op {
            Op::FunctionBegin(begin) => function = Some(begin.name),
            Op::DmaTrigger(trigger) if !trigger.raw_count => {
                let find = |function| blocks.get(&(trigger.queue.as_bytes(), function, trigger.block));
                let found = find(function.as_ref().map(|name| name.as_bytes())).or_else(|| find(None));
                found.iter().try_for_each(|found| block(f, core, found))?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn source(line: Option<&SourceLine>) -> impl Display {
    from_fn(move |f| {
        let Some(SourceLine { file, line, kernel, .. }) = line else { return f.write_str("no source line") };
        write!(f, "{}:{line}", escaped(file))?;
        kernel.iter().try_for_each(|kernel| write!(f, " in {}", escaped(kernel)))
    })
}

/// What a trigger starts, in the syntax of static blocks.
fn block(f: &mut Formatter, core: &Core, block: &Block) -> fmt::Result {
    let margin = MARGIN + 4;
    block.descriptors.iter().try_for_each(|one| writeln!(f, "{:margin$}{}", "", descriptor(core, one, false)))?;
    let increment = core.queues[block.queue].num_queues;
    let local = block.semaphore.iter().map(|semaphore| format!("s{semaphore}+={increment}"));
    let remote = block.remote_semaphores.iter().map(|semaphore| format!("the other core's s{semaphore}"));
    let updates = Vec::from_iter(local.chain(remote).chain(block.event.map(|event| format!("e{event}=1"))));
    if updates.is_empty() { Ok(()) } else { writeln!(f, "{:margin$}then {}", "", updates.join(", ")) }
}

/// Unless it is to be `exact`, this leaves out the types and loops that make no difference.
pub(crate) fn descriptor(core: &Core, descriptor: &Descriptor, exact: bool) -> impl Display {
    from_fn(move |f| {
        write!(f, ".{}", descriptor.op.name())?;
        let typed = exact || !matches!(descriptor.op, DmaOp::Copy | DmaOp::Transpose { .. });
        for (index, source) in descriptor.sources().iter().enumerate() {
            write!(f, "{} {}", if index == 0 { "" } else { "," }, side(core, source, typed, exact))?;
            if descriptor.op == DmaOp::Fma {
                write!(f, " scale={:?}", source.scale)?;
            }
        }
        write!(f, " -> {}", side(core, &descriptor.to, typed, exact))?;
        match &descriptor.op {
            DmaOp::Min(Some(constant)) | DmaOp::Max(Some(constant)) => write!(f, " constant={constant:?}"),
            DmaOp::Transpose { shape, element_size } => write!(f, " element={element_size} shape={shape:?}"),
            DmaOp::Unknown(what) => write!(f, " ; {}", escaped(what)),
            _ => Ok(()),
        }
    })
}

fn side(core: &Core, pattern: &Pattern, typed: bool, exact: bool) -> impl Display {
    from_fn(move |f| {
        f.write_str(&quoted(&core.variables[pattern.variable as usize].name))?;
        if pattern.offset != 0 {
            write!(f, "+{:#x}", pattern.offset)?;
        }
        write!(f, " {}[{}", if typed { pattern.dtype.name() } else { "" }, pattern.sizes[0])?;
        if pattern.steps[0] != 1 {
            write!(f, ":{}", pattern.steps[0])?;
        }
        let loops = pattern.sizes.into_iter().zip(pattern.steps).take(pattern.rank.into()).skip(1);
        for (size, step) in loops.filter(|&(size, _)| exact || size != 1) {
            match step {
                0x10000.. if step % 0x100 == 0 => write!(f, ", {size}:{step:#x}")?,
                _ => write!(f, ", {size}:{step}")?,
            }
        }
        f.write_str("]")
    })
}
