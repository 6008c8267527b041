//! One core's part of a program.

use std::collections::BTreeSet;

use hadal_isa::{Engine, Symbol, Symbols};
use hadal_neff::limits::{ACTIVATION_SETS, VARIABLE_BYTES};
use hadal_neff::{
    ActivationSet, Bytes, Collectives, Core, Descriptor, Fp8Config, Queue, SourceNames, Stream, Tile, Variable,
    VariableKind,
};

use super::dma::{BlockOptions, Transfers};
use super::names::Names;
use super::{Built, StreamBuilder, ensure, own_tables, refuse};

const SCRATCH_ALIGNMENT: u64 = 64;
/// The set of tables of a core that declares none.
const DEFAULT_SET: &str = "hadal";

/// The variables, queues, tables and instruction streams of one core. Each declaration returns the new id.
#[derive(Clone, Debug)]
pub struct CoreBuilder {
    index: usize,
    variables: Vec<Variable>,
    /// The ids that wait for their declaration.
    reserved: BTreeSet<u32>,
    /// The variable that is the address table, if it has been declared.
    table: Option<u32>,
    names: Names,
    source_names: SourceNames,
    scratch_end: u64,
    collectives: Collectives,
    fp8: Option<Fp8Config>,
    tables: Vec<ActivationSet>,
    transfers: Transfers,
    streams: [StreamBuilder; 5],
}

impl CoreBuilder {
    /// The id of the variable that is the core's own SBUF.
    pub const SBUF: u32 = 0;
    /// That variable's name.
    pub const SBUF_NAME: &str = "SB";

    pub(super) fn new(index: usize) -> Self {
        let mut names = Names::default();
        names.define(Symbol::Variable, Self::SBUF_NAME, Self::SBUF);
        Self {
            index,
            variables: vec![Variable { name: Self::SBUF_NAME.into(), size: 0, kind: VariableKind::StateBuffer }],
            reserved: BTreeSet::new(),
            table: None,
            names,
            source_names: SourceNames::default(),
            scratch_end: 0,
            collectives: Collectives::default(),
            fp8: None,
            tables: Vec::new(),
            transfers: Transfers::default(),
            streams: Default::default(),
        }
    }

    /// The names declared so far, for [`hadal_isa::Instruction::parse`].
    pub fn symbols(&self) -> &dyn Symbols {
        &self.names
    }

    /// The id of a variable, which may be an input or an output.
    pub fn variable(&self, name: &str) -> Option<u32> {
        self.names.id(Symbol::Variable, name)
    }

    pub(crate) fn declared(&self, id: u32) -> &Variable {
        &self.variables[id as usize]
    }

    /// A variable's position in the address table of generated transfers. The table takes it in if need be.
    pub fn table_entry(&mut self, variable: u32) -> u32 {
        self.names.table_position(variable)
    }

    pub(super) fn check_name(&self, name: &str) -> Built {
        ensure!(!name.is_empty() && !name.starts_with('#'), "a name cannot be empty or start with `#`");
        ensure!(self.variable(name).is_none_or(|id| self.reserved.contains(&id)), "`{name}` is declared already");
        Ok(())
    }

    pub(super) fn declare(&mut self, name: &str, size: u64, kind: VariableKind) -> Built<u32> {
        self.check_name(name)?;
        ensure!(size <= VARIABLE_BYTES, "a variable is limited to {} GiB", VARIABLE_BYTES >> 30);
        let variable = Variable { name: name.into(), size, kind };
        if let Some(id) = self.variable(name).filter(|id| self.reserved.remove(id)) {
            self.variables[id as usize] = variable;
            return Ok(id);
        }
        let id = self.variables.len() as u32;
        self.names.define(Symbol::Variable, name, id);
        self.variables.push(variable);
        Ok(id)
    }

    /// Gives the next id to a variable that will be declared later.
    pub fn reserve(&mut self, name: &str) -> Built<u32> {
        ensure!(self.variable(name).is_none(), "`{name}` has an id already");
        let id = self.declare(name, 0, VariableKind::Temporary)?;
        self.reserved.insert(id);
        Ok(id)
    }

    /// Declares a list of variables, as collectives take them.
    pub fn list(&mut self, name: &str, variables: Vec<u32>) -> Built<u32> {
        self.declare(name, 0, VariableKind::List(variables))
    }

    /// Declares the address table, with these variables first. Positions from [`Self::table_entry`] lose their meaning.
    pub fn address_table(&mut self, name: &str, variables: Vec<u32>) -> Built<u32> {
        ensure!(self.table.is_none(), "a core has one address table");
        let id = self.declare(name, 0, VariableKind::DgeTable(Vec::new()))?;
        self.names.set_table(variables);
        Ok(*self.table.insert(id))
    }

    /// The address table, which is declared now if it has not been.
    fn own_table(&mut self) -> Built<u32> {
        let mut name = "DGETable0".to_owned();
        while self.variable(&name).is_some() {
            name.push('_');
        }
        self.table.map_or_else(|| self.address_table(&name, self.names.table()), Ok)
    }

    /// Declares a table that a call can pass to a function, where it takes the place of the address table.
    pub fn argument_table(&mut self, name: &str, variables: Vec<u32>) -> Built<u32> {
        // The machine takes the first table that no call passes for the program's own.
        self.own_table()?;
        self.declare(name, 0, VariableKind::DgeTable(variables))
    }

    /// Declares a constant in device memory.
    pub fn constant(&mut self, name: &str, bytes: impl Into<Bytes>) -> Built<u32> {
        let bytes = bytes.into();
        self.declare(name, bytes.len() as u64, VariableKind::Constant(bytes))
    }

    /// Declares a window into the core's scratch area. Without an offset, it follows the earlier ones.
    pub fn scratch(&mut self, name: &str, size: u64, offset: Option<u64>) -> Built<u32> {
        let offset = offset.unwrap_or(self.scratch_end.next_multiple_of(SCRATCH_ALIGNMENT));
        let end = offset.saturating_add(size);
        ensure!(end <= VARIABLE_BYTES, "scratch is limited to {} GiB", VARIABLE_BYTES >> 30);
        let id = self.declare(name, size, VariableKind::Scratch { area: 0, offset })?;
        self.scratch_end = self.scratch_end.max(end);
        Ok(id)
    }

    /// Declares scratch with an allocation of its own.
    pub fn temporary(&mut self, name: &str, size: u64) -> Built<u32> {
        self.declare(name, size, VariableKind::Temporary)
    }

    /// Declares eight bytes that hold the address of a variable.
    pub fn pointer(&mut self, name: &str, target: u32) -> Built<u32> {
        self.declare(name, size_of::<u64>() as u64, VariableKind::Pointer(target))
    }

    /// Declares the other core's variable of this name, which that core may declare later. [`Self::SBUF_NAME`] gives
    /// its SBUF. Here the variable is called `NAME{CORE}`, and also plain `NAME` if that is free.
    pub fn remote(&mut self, name: &str) -> Built<u32> {
        let id = self.declare(&format!("{name}{{{}}}", 1 - self.index), 0, VariableKind::UNLINKED)?;
        self.names.define(Symbol::Variable, name, id);
        Ok(id)
    }

    /// Declares a set of replica groups, each a list of ranks. An empty set is one group of all ranks, and a core that
    /// has collectives and declares no set gets that one.
    pub fn replica_groups(&mut self, groups: Vec<Vec<u32>>) -> Built<u16> {
        add_set(&mut self.collectives.replica_groups, groups)
    }

    /// Declares a set of pairs for permutes, each a source rank and a target rank.
    pub fn source_target_pairs(&mut self, pairs: Vec<[u32; 2]>) -> Built<u16> {
        add_set(&mut self.collectives.src_target_pairs, pairs)
    }

    /// Sets the number of streams for collectives. Otherwise there are as many as the instructions need.
    pub fn collective_streams(&mut self, count: u32) {
        self.collectives.streams = count;
    }

    /// Sets how conversions to fp8 behave.
    pub fn fp8(&mut self, config: Fp8Config) {
        self.fp8 = Some(config);
    }

    /// Adds a set of activation tables, such as [`own_tables`] makes. A core that uses tables and is given none gets
    /// one set, with the functions that its instructions name.
    pub fn tables(&mut self, set: ActivationSet) -> Built<u32> {
        let id = self.tables.len() as u32;
        ensure!(self.tables.len() < ACTIVATION_SETS, "a core is limited to {ACTIVATION_SETS} sets");
        ensure!(self.names.define(Symbol::TableSet, &set.name, id), "a set called `{}` is declared already", set.name);
        self.tables.push(set);
        Ok(id)
    }

    /// Gives a name to a semaphore.
    pub fn name_semaphore(&mut self, name: &str, number: u8) -> Built {
        name_number(&mut self.names, &mut self.source_names.semaphores, Symbol::Semaphore, name, number)
    }

    /// Gives a name to a register.
    pub fn name_register(&mut self, name: &str, number: u8) -> Built {
        name_number(&mut self.names, &mut self.source_names.registers, Symbol::Register, name, number)
    }

    /// Declares a tile. [`StreamBuilder::push`] says which instructions touch it. Tiles that take turns at an address
    /// are to be declared in the order of their turns.
    pub fn tile(&mut self, tile: Tile) -> Built<u32> {
        tile.check()?;
        self.source_names.tiles.push(tile);
        Ok(self.source_names.tiles.len() as u32 - 1)
    }

    /// Declares a DMA queue, such as [`super::queue`] makes. An engine that has instructions and no `dynamic` queue
    /// gets one by itself.
    pub fn queue(&mut self, queue: Queue) -> Built {
        self.transfers.queue(queue)
    }

    /// Starts a static block, and returns the number by which the engine's `dma_trigger` names it. `queue` is the name
    /// of a queue or of an instance; a new name declares a queue.
    pub fn block(&mut self, engine: Engine, queue: &str, options: BlockOptions) -> Built<u32> {
        self.transfers.block(engine, queue, options)
    }

    /// Adds a transfer to the engine's latest block.
    pub fn descriptor(&mut self, engine: Engine, descriptor: Descriptor) -> Built {
        self.transfers.descriptor(engine, descriptor)
    }

    /// An engine's instructions.
    pub fn stream(&mut self, engine: Engine) -> &mut StreamBuilder {
        &mut self.streams[engine as usize]
    }

    pub(super) fn has_instructions(&self) -> bool {
        self.streams.iter().any(|stream| !stream.is_empty())
    }

    /// Gives a core that uses tables and has none one set, with just the functions that it names.
    pub(crate) fn default_tables(&mut self) -> Built {
        if self.tables.is_empty() && self.streams.iter().any(|stream| stream.uses_tables) {
            let functions = Vec::from_iter(self.streams.iter().flat_map(|stream| stream.functions.iter().copied()));
            self.tables.push(own_tables(DEFAULT_SET, &functions)?);
        }
        Ok(())
    }

    fn default_collectives(&mut self) {
        let needed = self.streams.iter().map(|stream| stream.collective_streams).max().unwrap_or(0);
        let Collectives { replica_groups, streams, .. } = &mut self.collectives;
        if needed > 0 && replica_groups.is_empty() {
            replica_groups.push(Vec::new());
        }
        if *streams == 0 {
            *streams = needed;
        }
    }

    pub(super) fn finish(mut self) -> Built<Core> {
        self.default_collectives();
        self.default_tables()?;
        if let Some(&id) = self.reserved.first() {
            return Err(refuse!("`{}` is given an id, and is never declared", self.declared(id).name));
        }
        let table = self.own_table()?;
        self.variables[table as usize].kind = VariableKind::DgeTable(self.names.table());

        let (queues, mut blocks) = self.transfers.finish(self.streams.each_ref().map(|stream| !stream.is_empty()));
        let streams = std::array::from_fn(|engine| {
            let StreamBuilder { bytes, lines, touches, .. } = std::mem::take(&mut self.streams[engine]);
            let blocks = std::mem::take(&mut blocks[engine]);
            self.source_names.touches[engine] = touches;
            Stream::new(bytes.into(), lines, blocks.list, blocks.lines, blocks.functions)
        });
        Ok(Core {
            name: format!("sg{:02}", self.index),
            variables: self.variables,
            queues,
            collectives: self.collectives,
            fp8: self.fp8,
            activation_sets: self.tables,
            streams,
            names: self.source_names,
        })
    }
}

fn add_set<T>(sets: &mut Vec<T>, set: T) -> Built<u16> {
    let number = sets.len().try_into().map_err(|_| refuse!("no instruction can name a set beyond {}", u16::MAX))?;
    sets.push(set);
    Ok(number)
}

fn name_number(names: &mut Names, kept: &mut Vec<(String, u8)>, kind: Symbol, name: &str, number: u8) -> Built {
    let new = names.id(kind, name).is_none();
    ensure!(names.define(kind, name, number.into()), "`{name}` is declared already");
    kept.extend(new.then(|| (name.to_owned(), number)));
    Ok(())
}
