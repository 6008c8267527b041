//! Loading a NEFF, and what can be asked of a loaded one.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::num::NonZeroU64;
use std::sync::{Arc, Mutex, PoisonError};

use hadal_machine::observe::Contents;
use hadal_machine::{ErrorKind, Format, Generators, Program, TensorSpec};
use hadal_neff::{HashStatus, Neff};

use crate::boundary::{In, Out, characters, with_stack};
use crate::communicator::Party;
use crate::memory::ModelBytes;
use crate::runtime::{Handle, Runtime, runtime};
use crate::settings::{self, Level, Settings, log};
use crate::status::{Failure, Outcome, Status, ensure};

pub struct Model {
    pub program: Program,
    pub settings: Settings,
    pub core: u32,
    pub party: Party,
    pub bytes: ModelBytes,
    /// An execution holds this lock, so that those of one model take turns, as they do on the chip.
    pub carried: Mutex<Carried>,
}

/// What one execution of a model leaves for the next.
#[derive(Default)]
pub struct Carried {
    pub generators: Option<Generators>,
    /// The profiler's prediction, if no data can change it.
    pub predicted_ns: Option<u64>,
    /// Names the models of all ranks that first ran together with this one.
    pub pairing: Option<NonZeroU64>,
}

impl Model {
    pub fn of(handle: Handle) -> Outcome<Arc<Self>> {
        runtime(|runtime| runtime.models.get(handle).cloned())
    }
}

fn read(bytes: &[u8], settings: &Settings) -> Outcome<Program> {
    let neff = Neff::from_bytes(bytes).map_err(|why| {
        Failure::new(if why.is_unknown_version() { Status::UNSUPPORTED_NEFF_VERSION } else { Status::INVALID }, why)
    })?;
    let is_trusted = !settings.validates_hash || neff.header.hash == HashStatus::Matches;
    ensure!(is_trusted, INVALID, "NEURON_RT_VALIDATE_HASH is set, and the NEFF's hash is not that of its contents");
    let status = |kind| if kind == ErrorKind::Gap { Status::FAILURE } else { Status::INVALID };
    let program = Program::new(neff).map_err(|why| Failure::new(status(why.kind()), why))?;
    let refusal = program.refusals().next().map(|error| format!("a run may stop: {error}"));
    program.neff().warnings.iter().chain(&refusal).for_each(|it| log(Level::Warning, "nrt_load", it));
    Ok(program)
}

fn bytes_of(program: &Program) -> ModelBytes {
    let sizes = |is_counted: fn(&Contents) -> bool| {
        let counted = program.buffers().iter().filter(|buffer| is_counted(&buffer.contents));
        counted.fold(0, |sum, buffer| usize::saturating_add(sum, buffer.size as usize))
    };
    let code: usize = program.neff().cores.iter().flat_map(|core| &core.streams).map(|it| it.instructions.len()).sum();
    ModelBytes {
        own: code + sizes(|contents| matches!(contents, Contents::Constant(_))),
        scratch: sizes(|contents| matches!(contents, Contents::Scratch)),
    }
}

impl Runtime {
    /// The core for a new model. For -1 that is the first free one or, if none is free, the first with fewest models.
    fn place(&self, core: c_int) -> Outcome<u32> {
        match core {
            -1 => Ok((0..self.cores).min_by_key(|&core| self.models_on(core).count()).unwrap_or_default()),
            _ => self.core(core as u32, Status::LOAD_NOT_ENOUGH_NC),
        }
    }
}

/// Refuses a program that was compiled for more ranks, or more cores in each, than it is given.
fn ensure_fits(program: &Program, ranks: u32) -> Outcome {
    let (needed, cores) = (program.ranks(), program.cores());
    ensure!(
        needed <= ranks as usize,
        INVALID,
        "the program is for {needed} ranks, not {ranks}; see nrt_load_collectives"
    );
    let size = settings::logical_core_size()?.map_or(cores, |size| size as usize);
    ensure!(
        cores <= size,
        INVALID,
        "the program is for {cores} cores in a rank, and NEURON_LOGICAL_NC_CONFIG is {size}"
    );
    Ok(())
}

fn load(neff: &[u8], core: c_int, rank: u32, ranks: u32, model: Out<Handle>) -> Outcome {
    // Reading is slow, so what can be refused at once is. Only afterwards is the core taken.
    runtime(|runtime| runtime.place(core))?;
    let (model, settings) = (model.checked()?, Settings::read()?);
    let program = with_stack(|| read(neff, &settings))?;
    ensure_fits(&program, ranks)?;
    let (generation, bytes) = (program.generation(), bytes_of(&program));
    let core = runtime(|runtime| {
        let core = runtime.place(core)?;
        runtime.ensure_room(core, bytes)?;
        let (party, carried) = (runtime.party(core, rank, ranks)?, Mutex::default());
        model.set(runtime.models.add(Arc::new(Model { program, settings, core, party, bytes, carried })))?;
        Ok(core)
    })?;
    log(Level::Info, "nrt_load", &format!("a program for {generation} is emulated on core {core}"));
    Ok(())
}

#[repr(C)]
struct TensorInfo {
    name: [u8; 256],
    /// 0 for an input, and 1 for an output.
    usage: u32,
    size: usize,
    dtype: u32,
    shape: *const u32,
    axes: u32,
}

/// A count and the entries after it, in words, and the shapes that they point to.
type InfoArray = (Vec<u64>, Vec<Vec<u32>>);

/// The arrays that callers hold, by address. They outlive their model, and the runtime.
static INFO_ARRAYS: Mutex<BTreeMap<usize, InfoArray>> = Mutex::new(BTreeMap::new());

/// The runtime's codes for types. Where two types share a code, it stands for the first.
const DTYPES: [(u32, Format); 16] = [
    (0x1, Format::U64),
    (0x2, Format::I8),
    (0x3, Format::U8),
    (0x4, Format::I16),
    (0x5, Format::U16),
    (0x6, Format::Bf16),
    (0x7, Format::F16),
    (0x8, Format::I32),
    (0x9, Format::U32),
    (0xa, Format::F32),
    (0xb, Format::Tf32),
    (0xc, Format::I64),
    (0xd, Format::E3m4),
    (0xe, Format::E4m3),
    (0xe, Format::E4m3Fn),
    (0xf, Format::E5m2),
];

/// 0 for a type that has no code.
fn dtype(format: Format) -> u32 {
    DTYPES.iter().find(|it| it.1 == format).map_or(0, |it| it.0)
}

pub fn format_of(dtype: u32) -> Outcome<Format> {
    let format = DTYPES.iter().find(|it| it.0 == dtype).map(|it| it.1);
    format.ok_or_else(|| Failure::new(Status::INVALID, format_args!("there is no type {dtype:#x}")))
}

fn info_array(program: &Program) -> InfoArray {
    let usages = [program.inputs(), program.outputs()].into_iter().zip(0..);
    let tensors: Vec<(&TensorSpec, u32)> =
        usages.flat_map(|(specs, usage)| specs.iter().map(move |it| (it, usage))).collect();
    let shapes: Vec<Vec<u32>> =
        tensors.iter().map(|(spec, _)| spec.shape.iter().map(|&axis| axis as u32).collect()).collect();
    let mut words = vec![0; 1 + tensors.len() * size_of::<TensorInfo>() / size_of::<u64>()];
    words[0] = tensors.len() as u64;
    for (position, (&(spec, usage), shape)) in tensors.iter().zip(&shapes).enumerate() {
        let (name, size, dtype) = (characters(&spec.name), spec.bytes(), dtype(spec.format));
        let info = TensorInfo { name, usage, size, dtype, shape: shape.as_ptr(), axes: shape.len() as u32 };
        // SAFETY: the words have room for every entry, and its alignment.
        unsafe { words[1..].as_mut_ptr().cast::<TensorInfo>().add(position).write(info) };
    }
    (words, shapes)
}

exports! { "NRT_2.0.0":
    fn nrt_load(bytes: In<u8>, size: usize, core: c_int, _cores: c_int, model: Out<Handle>) {
        // SAFETY: the caller's NEFF has that size.
        load(unsafe { bytes.slice(size) }?, core, 0, 1, model)
    }

    fn nrt_load_collectives(bytes: In<u8>, size: usize, core: c_int, _cores: c_int, rank: u32, ranks: u32, model: Out<Handle>) {
        // SAFETY: the caller's NEFF has that size.
        load(unsafe { bytes.slice(size) }?, core, rank, ranks.max(1), model)
    }

    fn nrt_unload(model: Handle) {
        runtime(|runtime| runtime.models.remove(model)).map(drop)
    }

    fn nrt_get_model_vnc_count(model: Handle, count: Out<u32>) {
        Model::of(model).and_then(|_| count.set(1))
    }

    fn nrt_get_model_nc_count(model: Handle, count: Out<u32>) {
        Model::of(model).and_then(|_| count.set(1))
    }

    fn nrt_get_model_instance_count(model: Handle, count: Out<u32>) {
        Model::of(model).and_then(|_| count.set(1))
    }

    /// The struct has one field, the core.
    fn nrt_get_model_info(model: Handle, info: Out<u32>, size: usize, written: Out<usize>) {
        // SAFETY: the caller's struct has that size.
        written.set(unsafe { info.set_part(Model::of(model)?.core, size) }?)
    }

    fn nrt_get_model_tensor_info(model: Handle, array: Out<usize>) {
        let mut made = info_array(&Model::of(model)?.program);
        let address = made.0.as_mut_ptr() as usize;
        array.set(address)?;
        INFO_ARRAYS.lock().unwrap_or_else(PoisonError::into_inner).insert(address, made);
        Ok(())
    }

    fn nrt_free_model_tensor_info(array: usize) {
        let removed = INFO_ARRAYS.lock().unwrap_or_else(PoisonError::into_inner).remove(&array);
        ensure!(removed.is_some(), INVALID, "the array is null, or has been freed");
        Ok(())
    }
}
