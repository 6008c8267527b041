//! Turns an instruction's fields into operands, after checking all that can be checked without running it.

use std::ops::Range;

use hadal_isa::{
    AddressForm, Addressing, Capabilities, DeviceAddress, Dtype, Engine, Generation, Indirect, Instruction, Location,
    Pattern, ScalarForm, Space, TableOffset,
};
use hadal_neff::VariableKind;
use hadal_numerics::{Format, LANES};

use super::kernel::{INSTRUCTION_WORK, Kernel, flow};
use super::recorder::Recorder;
use super::register_op::RegisterOp;
use super::registers::{ARGUMENT_TABLE, Destination, PC, Source, address_of, existing};
use crate::base::error::{Result, Site};
use crate::base::footprint::{Footprint, State};
use crate::base::region::{Access, Use};
use crate::base::sizes::{REGISTERS, Registers};
use crate::datapath::index_list::{IndexList, SHARED_BY};
use crate::datapath::per_lane::PerLane;
use crate::datapath::tile::Tile;
use crate::datapath::unit::Flow;
use crate::image::loaded::{CoreImage, Image};
use crate::image::outline::Outline;
use crate::image::placement::{Place, Pointer};
use crate::state::layout::{Window, quadrants};

/// The most elements that an operand may visit in one partition.
const MOST_ELEMENTS: u64 = 1 << 18;

const INDIRECT: u32 = 1 << 29;

/// Why an instruction is being lowered.
#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    /// The program is being loaded.
    Load,
    /// Its whole footprint is wanted, for any values of the registers.
    Describe,
    /// It is about to run with these registers.
    Run(&'a Registers),
}

/// The lowering of one instruction. Handlers get their operands from it, which validates and records them.
pub(crate) struct Lowering<'a> {
    pub image: &'a Image,
    pub core_image: &'a CoreImage,
    pub generation: Generation,
    pub site: Site,
    pub record: Recorder<'a>,
    /// The estimate that decides on threads, turns and the budget. Operands add their own share.
    pub work: u64,
    /// The body as data, if it touches only registers.
    pub register_op: Option<RegisterOp>,
    /// The indirect operands, whose indices are checked when the instruction runs.
    pub deferred: Vec<(Tile, Use)>,
    /// Its addresses or its effect on the sequencer depend on the contents of memory.
    pub needs_data: bool,
    purpose: Purpose<'a>,
    late: bool,
}

impl<'a> Lowering<'a> {
    pub fn new(image: &'a Image, site: Site, purpose: Purpose<'a>, footprint: &'a mut Footprint) -> Self {
        Self {
            image,
            core_image: &image.cores[site.core],
            generation: image.generation,
            site,
            record: Recorder::new(image, site.core, footprint, matches!(purpose, Purpose::Describe)),
            work: INSTRUCTION_WORK,
            register_op: None,
            deferred: Vec::new(),
            needs_data: false,
            purpose,
            late: false,
        }
    }

    /// The labels and the functions of this engine's stream.
    pub fn outline(&self) -> &'a Outline {
        &self.core_image.outlines[self.site.engine as usize]
    }

    pub fn capabilities(&self) -> &'static Capabilities {
        self.generation.capabilities()
    }

    /// The container's part for this core.
    pub fn core(&self) -> &'a hadal_neff::Core {
        &self.image.neff.cores[self.site.core]
    }

    /// The bytes of this engine's instructions.
    pub fn stream(&self) -> &'a [[u8; Instruction::SIZE]] {
        self.image.stream(self.site.core, self.site.engine)
    }

    pub fn variable(&self, id: u32) -> Result<Place> {
        self.image.variable(self.site.core, id)
    }

    /// The value of a register that an operand depends on. That defers the lowering until the instruction runs.
    pub fn register(&mut self, number: u8) -> Result<u32> {
        require!(usize::from(number) < REGISTERS, "there is no register r{number}");
        self.late = true;
        self.record.register(Use::Read, number);
        Ok(if let Purpose::Run(registers) = self.purpose { registers[usize::from(number)] } else { 0 })
    }

    /// Whether an operand so far depends on a register or on indices.
    pub fn is_late(&self) -> bool {
        self.late
    }

    /// Whether registers have their true values, and do not read as zero.
    pub fn knows_registers(&self) -> bool {
        matches!(self.purpose, Purpose::Run(_))
    }

    /// The 64-bit value of two such registers, low then high.
    pub fn register_pair(&mut self, [low, high]: [u8; 2]) -> Result<u64> {
        Ok(u64::from(self.register(low)?) | u64::from(self.register(high)?) << 32)
    }

    /// Leaves the check and the record of an indirect operand until the instruction runs.
    fn defer(&mut self, tile: Tile, usage: Use) {
        self.late = true;
        self.deferred.push((tile, usage));
    }

    pub fn format(&self, dtype: Dtype) -> Result<Format> {
        Ok(match dtype {
            Dtype::FP32 => Format::F32,
            Dtype::BF16 => Format::Bf16,
            Dtype::FP16 => Format::F16,
            Dtype::FP32R => Format::Tf32,
            Dtype::U8 => Format::U8,
            Dtype::I8 => Format::I8,
            Dtype::U16 => Format::U16,
            Dtype::I16 => Format::I16,
            Dtype::U32 => Format::U32,
            Dtype::I32 => Format::I32,
            Dtype::U64 => Format::U64,
            Dtype::I64 => Format::I64,
            Dtype::E3M4 => Format::E3m4,
            Dtype::E4M3 if self.core_image.fp8.fp8_range_extension => Format::E4m3Fn,
            Dtype::E4M3 => Format::E4m3,
            Dtype::E5M2 => Format::E5m2,
            Dtype::E2M1 if self.capabilities().ocp_formats => Format::E2m1,
            _ if dtype.bits().is_some() && self.capabilities().ocp_formats => {
                return Err(cause!(Gap, "the type {dtype}"));
            }
            _ => return Err(cause!(IllegalInstruction, "{dtype} is not a type on {}", self.generation)),
        })
    }

    pub fn readable(&self, number: u8) -> Result<Source> {
        match PC.iter().position(|&half| half == number) {
            Some(half) => Ok(Source::constant_pair(address_of(self.site.index))[half]),
            None => {
                self.record.register(Use::Read, existing(number)?);
                Ok(Source::register(number))
            }
        }
    }

    pub fn readable_pair(&self, [low, high]: [u8; 2]) -> Result<[Source; 2]> {
        Ok([self.readable(low)?, self.readable(high)?])
    }

    pub fn writable(&self, number: u8) -> Result<Destination> {
        if PC.contains(&number) {
            return Ok(Destination::NONE);
        }
        self.record.register(Use::Write, existing(number)?);
        Ok(Destination(number))
    }

    pub fn writable_pair(&self, [low, high]: [u8; 2]) -> Result<[Destination; 2]> {
        Ok([self.writable(low)?, self.writable(high)?])
    }

    /// The body of an instruction that touches only registers.
    pub fn register_op(&mut self, op: RegisterOp) -> Result<Kernel> {
        self.register_op = Some(op);
        flow(move |unit| Ok(op.execute(unit.registers()).map_or(Flow::Next, Flow::Jump)))
    }

    pub fn pointer(&mut self, address: DeviceAddress) -> Result<Pointer> {
        modelled!(!address.uses_shape_register(), "a shape register in an operand");
        let (variable, offset) = match address.form() {
            AddressForm::Absolute(address) => return self.image.pointer(self.site.core, address),
            AddressForm::Registers(pair) => return self.image.pointer(self.site.core, self.register_pair(pair)?),
            AddressForm::Variable(address) => (address.variable, address.offset.into()),
            AddressForm::Table { position, offset } => {
                let offset = match offset {
                    TableOffset::Immediate(offset) => offset.into(),
                    TableOffset::Register(register) => self.register(register)?.into(),
                    TableOffset::Registers(pair) => self.register_pair(pair)?,
                };
                (self.table_entry(position)?, offset)
            }
            AddressForm::Unknown => return Err(cause!(Gap, "the form of the address {:#018x}", address.0)),
        };
        Ok(Pointer { place: self.variable(variable)?, offset })
    }

    /// The variable at a position of the address table. In a function that table can be the caller's choice, which
    /// defers the lowering.
    pub fn table_entry(&mut self, position: u16) -> Result<u32> {
        let (outline, variables, own) = (self.outline(), &self.core().variables, self.core_image.address_table);
        let list = |id: Option<usize>| match id.and_then(|id| variables.get(id)).map(|variable| &variable.kind) {
            Some(VariableKind::DgeTable(list)) => &list[..],
            _ => &[],
        };
        let is_passed = !outline.argument_tables.is_empty() && outline.function_at(self.site.index).is_some();
        self.late |= is_passed;
        let entries = match self.purpose {
            _ if !is_passed => list(own),
            Purpose::Run(registers) => match registers[usize::from(ARGUMENT_TABLE[0])] {
                0 => list(own),
                passed => list(Some(passed as usize)),
            },
            _ => {
                self.record.may_touch_anything();
                &self.core_image.largest_entries
            }
        };
        let entry = entries.get(usize::from(position)).copied();
        entry.ok_or_else(|| cause!(IllegalInstruction, "the address table has no position {position}"))
    }

    pub fn source<const N: usize>(&mut self, pattern: &Pattern<N>, dtype: Dtype, lanes: u8) -> Result<Tile> {
        self.operand(pattern, self.format(dtype)?, lanes, Use::Read)
    }

    pub fn destination<const N: usize>(&mut self, pattern: &Pattern<N>, dtype: Dtype, lanes: u8) -> Result<Tile> {
        self.operand(pattern, self.format(dtype)?, lanes, Use::Write)
    }

    /// Validates an operand, and records it and its work.
    pub fn operand<const N: usize>(
        &mut self,
        pattern: &Pattern<N>,
        format: Format,
        lanes: u8,
        usage: Use,
    ) -> Result<Tile> {
        if usage != Use::Read && !format.is_integer() && format != Format::F32 {
            let generator =
                if self.site.engine == Engine::Pe { State::PsumGenerators } else { State::RoundingGenerator };
            self.record.uses(Use::Update, generator);
        }
        if pattern.is_indirect() {
            require!(self.capabilities().indirect_operands, "indirect operands need v4");
            let form =
                pattern.indirect().ok_or_else(|| cause!(IllegalInstruction, "an indirect operand is malformed"))?;
            return self.indirect_operand(pattern.address, form, format, lanes, usage);
        }
        let (tile, core) = (self.validate(pattern, format, lanes, usage)?, self.site.core);
        self.record.touch(tile.access(core, usage));
        self.work += tile.work();
        Ok(tile)
    }

    /// Validates a direct operand, and records nothing.
    pub fn validate<const N: usize>(
        &mut self,
        pattern: &Pattern<N>,
        format: Format,
        lanes: u8,
        usage: Use,
    ) -> Result<Tile> {
        modelled!(!pattern.uses_shape_register(), "a shape register in an operand");
        require!(!pattern.is_indirect(), "this address cannot be indirect");
        require!(!pattern.counts.contains(&0), "an operand has a count of 0");
        modelled!(pattern.elements() <= MOST_ELEMENTS, "an operand of more than {MOST_ELEMENTS} elements");
        let Location { space, partition, offset } = self.locate(pattern.addressing(), usage)?;
        require!((1..=128).contains(&lanes), "an operand has {lanes} partitions");
        let alignment = u32::from(lanes).next_power_of_two().max(LANES as u32);
        require!(partition % alignment == 0, "{lanes} partitions cannot start at partition {partition}");
        require!(offset % format.bytes() as u32 == 0, "{space} offset {offset:#x} is not aligned for {format}");
        self.check_reach(space, format, usage)?;

        let (mut steps, mut counts) = ([0; 4], [1; 4]);
        for axis in 0..N {
            (steps[axis], counts[axis]) =
                (i32::from(pattern.steps[axis]) * format.bytes() as i32, pattern.counts[axis]);
        }
        let quadrant = (partition as usize / LANES) as u8;
        let window = Window::new(self.site.core, space, quadrants(quadrant.into(), lanes.into()), 0..0);
        let tile = Tile { space, format, raw: false, quadrant, lanes, offset, steps, counts, list: None, window };
        let (Range { start, end }, size) = (tile.extent(), self.generation.geometry().partition_bytes(space));
        let inside = start >= 0 && end <= size.into();
        ensure!(
            inside,
            OutOfBounds,
            "an operand spans bytes {start} to {end} of a {space} partition, which has {size}"
        );
        Ok(Tile { window: window.with(window.quadrants, start as usize..end as usize), ..tile })
    }

    /// Where an operand's address points.
    pub fn locate(&mut self, addressing: Addressing, usage: Use) -> Result<Location> {
        let address = match addressing {
            Addressing::Immediate(address) => address,
            Addressing::Register(register) if self.knows_registers() => self.register(register)?,
            Addressing::Register(register) => return self.register(register).map(|_| self.stand_in(usage)),
            Addressing::Malformed => return Err(cause!(IllegalInstruction, "a register address has other bits set")),
        };
        let location = self.generation.geometry().locate(address);
        location.ok_or_else(|| cause!(OutOfBounds, "the address {address:#x} is in neither SBUF nor PSUM"))
    }

    /// Records all that the engine can reach through a register, and gives a place with which lowering can go on.
    fn stand_in(&mut self, usage: Use) -> Location {
        let spaces: &[Space] = match self.site.engine {
            Engine::Pe if usage != Use::Read => &[Space::Psum],
            Engine::Act | Engine::Dve => &[Space::Sbuf, Space::Psum],
            _ => &[Space::Sbuf],
        };
        for &space in spaces {
            self.record.may_touch(Access {
                usage,
                region: self.record.all_of(self.site.core, space),
                format: Format::U8,
            });
        }
        // There is room on both sides of it, for steps of either sign.
        Location { space: spaces[0], partition: 0, offset: self.generation.geometry().partition_bytes(spaces[0]) / 2 }
    }

    fn check_reach(&self, space: Space, format: Format, usage: Use) -> Result<()> {
        if space == Space::Psum && self.site.engine != Engine::Pe {
            require!(self.site.engine != Engine::Pool, "POOL cannot reach PSUM");
            let allowed = usage == Use::Read || format.bytes() >= 4 || self.capabilities().narrow_psum_writes;
            require!(allowed, "on {}, only PE can write {format} to PSUM", self.generation);
        }
        Ok(())
    }

    pub fn index_list(&mut self, address: u32, entries: usize, lanes: u8) -> Result<IndexList> {
        let shared_by = if self.site.engine == Engine::Pe { LANES } else { SHARED_BY };
        let columns =
            Pattern { address: address & !INDIRECT, steps: [1], counts: [entries.div_ceil(shared_by) as u16] };
        let lanes = usize::from(lanes).next_multiple_of(shared_by).min(u8::MAX.into()) as u8;
        let Tile { space, quadrant, offset, window, .. } = self.operand(&columns, Format::U16, lanes, Use::Read)?;
        require!(space == Space::Sbuf, "a list of indices must be in SBUF");
        Ok(IndexList { quadrant, shared_by: shared_by as u8, offset, window })
    }

    /// An operand whose element `i` lies `list[i]` elements from its data address.
    pub fn indirect_operand(
        &mut self,
        word: u32,
        form: Indirect,
        format: Format,
        lanes: u8,
        usage: Use,
    ) -> Result<Tile> {
        let list = self.index_list(word, form.count.into(), lanes)?;
        let tile = self.indexed_by(list, form.data, form.count, format, lanes, usage)?;
        let (reads, engine) = (usage == Use::Read, self.site.engine);
        require!(!reads || tile.quadrant == list.quadrant, "a gathered operand starts in the partition of its list");
        require!(reads || (engine, tile.space) != (Engine::Act, Space::Psum), "ACT cannot scatter into PSUM");
        Ok(tile)
    }

    pub fn indexed_by(
        &mut self,
        list: IndexList,
        data: u32,
        count: u16,
        format: Format,
        lanes: u8,
        usage: Use,
    ) -> Result<Tile> {
        modelled!(format.bits() <= 32, "an indirect operand of {format}");
        let first = self.validate(&Pattern { address: data, steps: [1], counts: [1] }, format, lanes, usage)?;
        let mut tile = Tile { list: Some(list), counts: [count, 1, 1, 1], ..first };
        self.work += 2 * tile.work();
        let mut reach = first.access(self.site.core, usage);
        let left = self.generation.geometry().partition_bytes(tile.space) - tile.offset;
        reach.region.run = u64::from(left).min(reach.region.run << u16::BITS);
        tile.window = tile
            .window
            .with(tile.window.quadrants, tile.offset as usize..(reach.region.start + reach.region.run) as usize);
        self.record.may_touch(reach);
        self.defer(tile, usage);
        Ok(tile)
    }

    pub fn per_lane(&mut self, scalar: ScalarForm, format: Format, lanes: u8) -> Result<PerLane> {
        match scalar {
            ScalarForm::Inline(bits) => Ok(PerLane::Inline(bits)),
            _ => self.operand(&pointer(scalar)?, format, lanes, Use::Read).map(PerLane::Pointer),
        }
    }
}

/// The top bit of an address word, which takes the address from a register.
const FROM_REGISTER: u32 = 1 << 31;

/// The one element that a scalar in memory is.
pub(crate) fn pointer<T>(scalar: ScalarForm<T>) -> Result<Pattern<1>> {
    let address = match scalar {
        ScalarForm::Pointer(address) => address,
        ScalarForm::Register(register) => FROM_REGISTER | u32::from(register),
        ScalarForm::Unknown(source) => return Err(cause!(Gap, "a scalar whose source byte is {source}")),
        ScalarForm::Inline(_) => return Err(cause!(IllegalInstruction, "this scalar must be in memory")),
    };
    Ok(Pattern { address, steps: [0], counts: [1] })
}
