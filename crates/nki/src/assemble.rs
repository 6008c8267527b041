//! Hands instructions to the builder: once as a draft, for their footprints, and once as the program.

use std::collections::HashMap;
use std::sync::Arc;

use hadal_asm::{Builder, CoreBuilder};
use hadal_isa::{Engine, Events, Instruction, Space};
use hadal_machine::Program;
use hadal_neff::{Fp8Config, SourceLine, TileMemory};

use crate::code::Code;
use crate::error::{Error, ErrorKind, Result};
use crate::kernel::{Core, Kernel, Settings, Tile, Tiles};
use crate::order::semaphores::{self, Placed};
use crate::record::StorageId;

pub(crate) fn start(kernel: &Kernel) -> Result<Builder> {
    let Settings { name, generation, e4m3fn, mx_headroom, .. } = &kernel.settings;
    let (mut builder, mut fp8) = (Builder::new(name, *generation), Fp8Config::default());
    // AWS's compiler saturates too. Without headroom, a block's largest values could otherwise round to NaN.
    (fp8.fp8_range_extension, fp8.ocp_sat) = (*e4m3fn, true);
    if !mx_headroom {
        (fp8.emax_fp8_e4m3, fp8.emax_fp8_e5m2) = (fp8.emax_fp8_e4m3 + 1, fp8.emax_fp8_e5m2 + 1);
    }
    for core in (0..kernel.cores.len()).filter(|_| generation.capabilities().ocp_formats) {
        builder.core(core).fp8(fp8);
    }
    for core in 0..kernel.cores.len() {
        for groups in &kernel.settings.replica_groups {
            builder.core(core).replica_groups(groups.clone()).map_err(Error::record)?;
        }
        for pairs in &kernel.settings.source_target_pairs {
            builder.core(core).source_target_pairs(pairs.clone()).map_err(Error::record)?;
        }
    }
    Ok(builder)
}

pub(crate) fn finish(builder: Builder) -> Result<Program> {
    Program::new(builder.finish().map_err(Error::record)?.neff).map_err(Error::record)
}

/// The steps in the order of the code. What the machine refuses in them is an error at the user's line.
pub(crate) fn draft(mut builder: Builder, kernel: &Kernel, codes: &[Code]) -> Result<Program> {
    for (core, code) in codes.iter().enumerate() {
        let core = builder.core(core);
        code.steps.iter().for_each(|step| {
            _ = core.stream(step.engine).push(&Instruction::new(step.op, Events::default()), None, &[])
        });
        // A kernel that does nothing is a program too.
        core.stream(Engine::Sp).push(
            &Instruction::new(hadal_isa::Op::Nop(Default::default()), Events::default()),
            None,
            &[],
        );
    }
    let draft = finish(builder)?;
    let Some(refusal) = draft.refusals().next() else { return Ok(draft) };
    let line = refusal.site().and_then(|site| {
        let step = codes[site.core].steps.iter().filter(|step| step.engine == site.engine).nth(site.index)?;
        Some(kernel.cores[site.core].calls[step.call as usize].line)
    });
    let kind = if refusal.kind() == hadal_machine::ErrorKind::Gap { ErrorKind::NotModelled } else { ErrorKind::Kernel };
    Err(Error { kind, line, message: refusal.message().into() })
}

pub(crate) fn source_lines(settings: &Settings) -> Vec<SourceLine> {
    let mut texts = HashMap::<&str, Arc<str>>::new();
    let mut shared = |text| texts.entry(text).or_insert_with(|| text.into()).clone();
    let lines = settings.lines.iter();
    lines
        .map(|(file, line, function)| SourceLine { file: shared(file), line: *line, kernel: Some(shared(function)) })
        .collect()
}

/// Fills a core's streams, giving each instruction its line and its tiles.
pub(crate) fn core(
    builder: &mut CoreBuilder,
    core: &mut Core,
    tiles: &Tiles,
    lines: &[SourceLine],
    streams: [Vec<Placed>; 5],
) -> Result {
    semaphores::names().try_for_each(|(name, number)| builder.name_semaphore(&name, number)).map_err(Error::record)?;
    let (mut declared, mut touched) = (HashMap::<StorageId, u32>::new(), Vec::with_capacity(core.calls.len()));
    for call in &mut core.calls {
        let mut storages = smallvec::SmallVec::<[StorageId; 4]>::new();
        call.op.each_view(|view, role| match tiles.space(view).is_some() && !storages.contains(&view.storage) {
            true if role.writes() => storages.insert(0, view.storage),
            true => storages.push(view.storage),
            false => {}
        });
        for id in &mut storages {
            if !declared.contains_key(id) {
                let tile = builder.tile(named(&tiles[*id], lines));
                declared.insert(*id, tile.map_err(|error| Error::kernel(tiles[*id].storage.line, error))?);
            }
            *id = declared[id];
        }
        touched.push(storages);
    }
    for (engine, stream) in Engine::ALL.into_iter().zip(streams) {
        for Placed { instruction, call, touches_tiles } in stream {
            let (line, tiles) = (&lines[core.calls[call as usize].line as usize], &touched[call as usize]);
            builder.stream(engine).push(&instruction, Some(line.clone()), if touches_tiles { tiles } else { &[] });
        }
    }
    if core.calls.is_empty() {
        builder.stream(Engine::Sp).push(
            &Instruction::new(hadal_isa::Op::Nop(Default::default()), Events::default()),
            None,
            &[],
        );
    }
    Ok(())
}

fn named(tile: &Tile, lines: &[SourceLine]) -> hadal_neff::Tile {
    let (storage, start, partitions) = (&tile.storage, tile.address.unwrap_or(0), tile.partitions());
    hadal_neff::Tile {
        name: storage.name.clone(),
        memory: if tile.space() == Some(Space::Psum) { TileMemory::Psum } else { TileMemory::Sbuf },
        partitions: partitions.start.into()..partitions.end.into(),
        bytes: start..start + tile.bytes() as u32,
        dtype: storage.dtype.format().name().into(),
        shape: storage.shape.clone(),
        line: Some(lines[storage.line as usize].clone()),
    }
}
