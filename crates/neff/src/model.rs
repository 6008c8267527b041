//! The typed model of a program.

use std::path::Path;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure};
use crate::lines::{Origins, SourceLine, StreamLines};
use crate::{
    Archive, Block, Collectives, HashStatus, Header, Origin, SourceNames, Variable, VariableKind, definition, graph,
    json, limits, names, variables, write,
};

/// The engines as a NEFF names them, in the order of [`Core::streams`].
pub const ENGINES: [&str; 5] = ["pe", "act", "pool", "dve", "sp"];
/// The length of an instruction.
pub const INSTRUCTION_BYTES: usize = 64;

/// A compiled program. Every id and index in it is in range.
///
/// To change a program, edit what [`Neff::archive`] gives and call [`Neff::new`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Neff {
    /// What the header says.
    pub header: Header,
    /// The chip's code name, such as `sunda` or `cayman`. It is not checked here.
    pub target: String,
    /// The version of the compiler, if the file gives it.
    pub compiler_version: Option<String>,
    /// The caller's inputs.
    pub inputs: Vec<Tensor>,
    /// The caller's outputs, each once.
    pub outputs: Vec<Tensor>,
    /// The physical cores' programs.
    pub cores: Vec<Core>,
    /// Oddities that do not stop a run, such as a hash that does not match.
    pub warnings: Vec<String>,
    /// The members that it was read from. A program that was built has none.
    members: Archive,
    origins: Origins,
}

/// An input or an output.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tensor {
    /// The name by which it is bound.
    pub name: String,
    /// The element type as the file spells it, such as `bfloat16`.
    pub dtype: String,
    /// The shape, outermost axis first. Its product is within [`limits::VARIABLE_BYTES`].
    pub shape: Vec<u64>,
    /// The tensor that shares its buffer: for an input an index into the outputs, for an output into the inputs.
    pub alias: Option<usize>,
}

/// The program of one physical core.
#[derive(Debug, Clone)]
pub struct Core {
    /// The subgraph's name, such as `sg00`.
    pub name: String,
    /// Variables by id.
    pub variables: Vec<Variable>,
    /// DMA queues, in order of name.
    pub queues: Vec<Queue>,
    /// The groups, pairs and streams of its collectives.
    pub collectives: Collectives,
    /// How conversions to fp8 behave, if the file says.
    pub fp8: Option<Fp8Config>,
    /// Activation table sets, in the order by which instructions choose them.
    pub activation_sets: Vec<ActivationSet>,
    /// The engines' programs, in the order of [`ENGINES`].
    pub streams: [Stream; 5],
    /// What the source called tiles, semaphores and registers, in a program that Hadal built.
    pub names: SourceNames,
}

impl Core {
    fn check_ids(&self) -> Result<()> {
        let listed = self.variables.iter().flat_map(|variable| match &variable.kind {
            VariableKind::Pointer(id) => std::slice::from_ref(id),
            VariableKind::DgeTable(ids) | VariableKind::List(ids) => ids,
            _ => &[],
        });
        let descriptors = self.streams.iter().flat_map(|stream| &stream.blocks).flat_map(|block| &block.descriptors);
        let sides = descriptors.flat_map(|descriptor| descriptor.sources().iter().chain([&descriptor.to]));
        for id in listed.chain(sides.map(|side| &side.variable)) {
            ensure!((*id as usize) < self.variables.len(), "there is no variable {id}");
        }
        let owned = self.queues.iter().all(|queue| queue.owner.is_none_or(|owner| owner < ENGINES.len()));
        ensure!(owned, "the owner of a queue is no engine");
        Ok(())
    }
}

/// What one engine runs.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Stream {
    /// Whole instructions; none for an engine that the file leaves out.
    pub instructions: Bytes,
    /// The member that holds the instructions.
    pub member: Option<String>,
    /// The static DMA blocks that this engine triggers, in the file's order.
    pub blocks: Vec<Block>,
    /// The functions that [`Block::function`] refers to.
    pub functions: Vec<String>,
    pub(crate) lines: StreamLines,
}

impl Stream {
    /// A stream for [`Neff::from_parts`], with a line for each instruction and for each block.
    pub fn new(
        instructions: Bytes,
        lines: Vec<Option<SourceLine>>,
        blocks: Vec<Block>,
        block_lines: Vec<Option<SourceLine>>,
        functions: Vec<String>,
    ) -> Self {
        Self { instructions, member: None, blocks, functions, lines: StreamLines::known(lines, block_lines) }
    }

    /// The number of instructions.
    pub fn len(&self) -> usize {
        self.instructions.len() / INSTRUCTION_BYTES
    }

    /// Whether there are no instructions.
    pub fn is_empty(&self) -> bool {
        self.instructions.is_empty()
    }

    /// The two members that lead from its instructions to their lines, as [`crate::encode_source_lines`] gives them.
    pub fn debug_members(&self) -> Option<[&str; 2]> {
        Some([self.lines.slots.as_deref()?, self.lines.backend.as_deref()?])
    }
}

/// A DMA queue.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Queue {
    /// The name by which instructions trigger it.
    pub name: String,
    /// `in`, `out`, `data`, `embedding_update` or `dynamic`. It is not a direction.
    pub kind: String,
    /// The engine that issues on it, as an index into [`ENGINES`].
    pub owner: Option<usize>,
    /// The DMA engines that share each transfer; each adds 1 to the completion semaphore.
    pub num_queues: u32,
    /// Completion semaphores.
    pub semaphores: Vec<u8>,
    /// Names of alternative descriptor rings.
    pub instances: Vec<String>,
    /// Whether it serves address-list transfers.
    pub indirect_memcpy: bool,
    /// The bytes of each SBUF partition that are set aside for building descriptors.
    pub descriptor_scratch: Option<std::ops::Range<u32>>,
}

impl Queue {
    /// The name by which instructions trigger the queue itself, or one of its instances.
    pub fn ring(&self, instance: Option<usize>) -> &str {
        instance.map_or(&self.name, |instance| &self.instances[instance])
    }
}

/// The `fp8_conversion_config` of a core.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fp8Config {
    /// The largest unbiased exponent of e4m3.
    pub emax_fp8_e4m3: i32,
    /// The largest unbiased exponent of e5m2.
    pub emax_fp8_e5m2: i32,
    /// Whether the top exponent holds finite values.
    pub fp8_range_extension: bool,
    /// Whether an overflow saturates.
    pub ocp_sat: bool,
    /// A flag whose exact effect is not public.
    pub fp8_sis: bool,
    /// A flag whose exact effect is not public.
    pub fp8_sns: bool,
}

impl Default for Fp8Config {
    fn default() -> Self {
        let (fp8_range_extension, ocp_sat, fp8_sis, fp8_sns) = Default::default();
        Self { emax_fp8_e4m3: 7, emax_fp8_e5m2: 14, fp8_range_extension, ocp_sat, fp8_sis, fp8_sns }
    }
}

/// The three files of a set of activation tables, unparsed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ActivationSet {
    /// The set's name, such as `exp_and_others`.
    pub name: String,
    /// `<set>.json`.
    pub profile: Bytes,
    /// `<set>_bkt.bin`.
    pub buckets: Bytes,
    /// `<set>_ctrl.bin`.
    pub control: Bytes,
}

#[derive(Deserialize)]
struct Kelf {
    target: Option<String>,
    graphs: Vec<Subgraph>,
}

#[derive(Deserialize)]
struct Subgraph {
    #[serde(default)]
    name: String,
    definition: String,
}

#[derive(Deserialize)]
struct Info {
    tool_version: Option<String>,
}

pub(crate) const NO_STREAMS: &str =
    "the NEFF has no instruction streams for a NeuronCore v2 or later; was it compiled for Inf1?";

impl Neff {
    /// Reads a NEFF file or an unpacked folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(Archive::open(&path)?).map_err(|error| error.at(path.as_ref()))
    }

    /// Reads the bytes of a NEFF file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::new(Archive::from_bytes(bytes)?)
    }

    /// Checks and interprets an archive's members.
    pub fn new(archive: Archive) -> Result<Self> {
        let graph = graph::read(&archive)?;
        let kelf: Kelf = json::parse(&archive, &graph.kelf)?;
        let count = kelf.graphs.len();
        ensure!(count <= limits::CORES, "{}: {count} cores are over the limit of {}", graph.kelf, limits::CORES);
        ensure!(kelf.target.is_some(), "{} names no target; was the NEFF compiled for Inf1?", graph.kelf);
        let mut cores = Vec::new();
        for subgraph in kelf.graphs {
            cores.push(definition::read(&archive, &graph, subgraph.name, &subgraph.definition)?);
        }
        ensure!(
            cores.iter().flat_map(|core| &core.streams).any(|stream| !stream.instructions.is_empty()),
            "{NO_STREAMS}"
        );
        variables::link(&mut cores)?;
        let mut warnings = Vec::new();
        if archive.header.hash == HashStatus::Differs {
            warnings.push("the hash in the NEFF's header does not match its contents".to_owned());
        }
        Ok(Self {
            target: kelf.target.unwrap_or_default(),
            compiler_version: json::parse(&archive, "info.json").ok().and_then(|info: Info| info.tool_version),
            inputs: graph.inputs,
            outputs: graph.outputs,
            cores,
            warnings,
            origins: Origins::default(),
            header: archive.header.clone(),
            members: archive,
        })
    }

    /// A program from its parts, for `hadal_asm::Builder`. No member is written until [`Self::archive`] is called.
    pub fn from_parts(
        name: &str,
        target: &str,
        inputs: Vec<Tensor>,
        outputs: Vec<Tensor>,
        mut cores: Vec<Core>,
    ) -> Result<Self> {
        const RAW_CONSTANTS: u64 = 1;
        const LISTS: u64 = 1 << 3;
        const TWO_CORES: u64 = 1 << 10;
        variables::link(&mut cores)?;
        let mut header = Header { name: name.into(), physical_cores: cores.len() as u32, ..Header::default() };
        header.features = if cores.len() > 1 { TWO_CORES } else { 0 };
        for core in &mut cores {
            core.check_ids()?;
            names::check(core).map_err(|error| error.within("the list of tiles"))?;
            for variable in &core.variables {
                header.features |= match variable.kind {
                    VariableKind::Constant(_) => RAW_CONSTANTS,
                    VariableKind::List(_) => LISTS,
                    _ => 0,
                };
            }
            for (stream, stem) in core.streams.iter_mut().zip(write::STEMS) {
                stream.member = Some(format!("{}/{stem}.bin", core.name));
            }
        }
        Ok(Self {
            header,
            target: target.into(),
            compiler_version: Some(concat!("hadal ", env!("CARGO_PKG_VERSION")).into()),
            inputs,
            outputs,
            cores,
            warnings: Vec::new(),
            members: Archive::default(),
            origins: Origins::default(),
        })
    }

    /// The header and the members: those that the program was read from, or new ones if it was built.
    pub fn archive(&self) -> Result<Archive> {
        let mut archive = if self.members.members().len() == 0 { write::members(self)? } else { self.members.clone() };
        archive.header = self.header.clone();
        Ok(archive)
    }

    /// Where it comes from. Only [`Origin::Compiler`] is trusted to be synchronised.
    pub fn origin(&self) -> Origin {
        self.members.origin()
    }

    /// A member of the file that the program was read from.
    pub fn member(&self, name: &str) -> Option<&Bytes> {
        self.members.get(name)
    }

    /// Where an instruction came from, if the debug records say. The first call for an engine decodes them.
    pub fn source_line(&self, core: usize, engine: usize, index: usize) -> Option<&SourceLine> {
        let stream = self.cores.get(core)?.streams.get(engine)?;
        self.origins.of_instructions(&self.members, stream).get(index)?.as_ref()
    }

    /// Where a static DMA block, given as an index into [`Stream::blocks`], came from.
    pub fn block_source_line(&self, core: usize, engine: usize, block: usize) -> Option<&SourceLine> {
        let stream = self.cores.get(core)?.streams.get(engine)?;
        self.origins.of_blocks(&self.members, stream).get(block)?.as_ref()
    }
}
