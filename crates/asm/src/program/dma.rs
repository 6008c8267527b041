//! The statements that declare DMA queues and static blocks.

use hadal_isa::Engine;
use hadal_neff::limits::SOURCES;
use hadal_neff::{Descriptor, DmaOp, Pattern, VariableKind};
use hadal_numerics::Format;

use super::variables::variable;
use super::{Program, Statement, small_number};
use crate::error::{Parsed, Problem, require};
use crate::language::cursor::unknown_option;
use crate::{BlockOptions, dma_type, queue};

pub const OPERATIONS: [&str; 7] = ["copy", "cast", "transpose", "add", "fma", "min", "max"];
pub const KINDS: [&str; 5] = ["data", "in", "out", "dynamic", "embedding_update"];
const SIDE: &str = "a side is NAME[+OFFSET] [TYPE][BYTES, COUNT:STEP, ...], as in `x+64 f32[512, 128:1024]`";

impl Statement<'_, '_> {
    fn semaphores(&mut self) -> Parsed<Vec<u8>> {
        self.cursor.one_or_list(|cursor| small_number(cursor, self.scope, 's'))
    }

    /// A scale or a constant.
    fn finite(&mut self) -> Parsed<f64> {
        let (at, number) = (self.cursor.at(), self.scope.number(&mut self.cursor)?);
        require!(number.float().is_finite(), at, "a descriptor cannot hold an infinity or a NaN");
        Ok(number.float())
    }
}

impl Program<'_, '_> {
    pub fn queue(&mut self, statement: &mut Statement) -> Parsed {
        let mut queue = queue(&statement.cursor.name()?, self.engine.unwrap_or(Engine::Sp));
        while let Some((at, key)) = statement.cursor.option() {
            match key.as_str() {
                "kind" => {
                    queue.kind = statement.cursor.keyword("a kind of queue")?;
                    require!(KINDS.contains(&queue.kind.as_str()), at, "the kinds of queue are {}", KINDS.join(", "));
                }
                "owner" => queue.owner = Some(statement.choice::<Engine>()? as usize),
                "engines" => queue.num_queues = statement.integer::<u8>()?.into(),
                "semaphores" => queue.semaphores = statement.semaphores()?,
                "indirect" => queue.indirect_memcpy = statement.scope.flag(&mut statement.cursor)?,
                "instances" => queue.instances = statement.cursor.one_or_list(|cursor| Ok(cursor.name()?.into()))?,
                "scratch" => {
                    let bounds = statement.cursor.one_or_list(|cursor| statement.scope.integer(cursor))?;
                    require!(bounds.len() == 2 && bounds.is_sorted(), at, "write `scratch=[START, END]`");
                    queue.descriptor_scratch = Some(bounds[0]..bounds[1]);
                }
                _ => {
                    return Err(unknown_option(at, &key)
                        .hint("the options are kind, owner, engines, semaphores, indirect, instances and scratch"));
                }
            }
        }
        self.on_selected(statement.start, |core| core.queue(queue.clone()))
    }

    pub fn block(&mut self, statement: &mut Statement) -> Parsed {
        let (engine, name, core) = (self.engine()?, statement.cursor.name()?, self.core.unwrap_or(0));
        let line = self.cores[core].streams[engine as usize].line(statement.place);
        let mut options = BlockOptions { line, ..BlockOptions::default() };
        while let Some((at, key)) = statement.cursor.option() {
            match key.as_str() {
                "id" => options.id = Some(statement.integer()?),
                "semaphore" => options.semaphore = Some(small_number(&mut statement.cursor, statement.scope, 's')?),
                "remote" => options.remote_semaphores = statement.semaphores()?,
                "event" => options.event = Some(statement.integer()?),
                "function" => options.function = Some(statement.cursor.name()?.into()),
                _ => {
                    return Err(
                        unknown_option(at, &key).hint("the options are id, semaphore, remote, event and function")
                    );
                }
            }
        }
        self.builder.cores[core].block(engine, &name, options).map(drop).map_err(Problem::at(statement.start))
    }

    /// A side that names no type has that of its variable; an SBUF or a remote variable then has `inherited`.
    fn side(&self, statement: &mut Statement, inherited: Option<Format>) -> Parsed<(Pattern, Format)> {
        let (at, name, core) = (statement.cursor.at(), statement.cursor.name()?, self.core.unwrap_or(0));
        let id = variable(&self.builder.cores[core], at, &name)?;
        let declared = self.builder.cores[core].declared(id);
        let sized = !matches!(declared.kind, VariableKind::StateBuffer | VariableKind::Remote { .. });
        let offset = if statement.cursor.eat("+") { statement.integer()? } else { 0 };
        let typed = statement.cursor.clone().word().is_some() && statement.cursor.clone().option().is_none();
        let implied = if sized { self.cores[core].formats.get(&id).copied() } else { inherited };
        let format = if typed { statement.dtype()?.storage() } else { implied.unwrap_or(Format::U8) };
        let Statement { cursor, scope, .. } = statement;
        let mut is_run = true;
        let dimensions = if cursor.eat("[") {
            cursor.list("]", |cursor| {
                let size = scope.integer(cursor)?;
                let stepped =
                    if std::mem::take(&mut is_run) { cursor.eat(":") } else { cursor.expect(":").map(|()| true)? };
                Ok((size, if stepped { scope.integer(cursor)? } else { 1 }))
            })?
        } else if sized {
            vec![(declared.size.saturating_sub(offset), 1)]
        } else {
            return Err(cursor.expected("`[`"));
        };
        Ok((Pattern::new(id, offset, dma_type(format), &dimensions).map_err(Problem::at(at))?, format))
    }

    pub fn descriptor(&mut self, statement: &mut Statement, operation: &str) -> Parsed {
        let engine = self.engine()?;
        let arithmetic = !matches!(operation, "copy" | "cast" | "transpose");
        let (mut sources, mut last) = (Vec::new(), None);
        while sources.is_empty() || arithmetic && statement.cursor.eat(",") {
            require!(sources.len() < SOURCES, statement.cursor.at(), "a descriptor has at most {SOURCES} sources");
            let (mut source, format) = self.side(statement, None).map_err(|problem| problem.hint(SIDE))?;
            while let Some((at, key)) = statement.cursor.option() {
                if (operation, key.as_str()) != ("fma", "scale") {
                    return Err(unknown_option(at, &key));
                }
                source.scale = statement.finite()? as f32;
            }
            sources.push(source);
            last = Some(format);
        }
        statement.cursor.expect("->").map_err(|problem| problem.hint(SIDE))?;
        let (to, _) = self.side(statement, last).map_err(|problem| problem.hint(SIDE))?;
        let op = statement.operation(operation, &sources[0], &to)?;
        if matches!(op, DmaOp::Copy | DmaOp::Transpose { .. }) {
            // Bytes move as they are, so the types must not suggest a conversion.
            sources[0].dtype = to.dtype;
        }
        let descriptor = Descriptor::new(op, &sources, to).map_err(Problem::at(0))?;
        self.builder.cores[self.core.unwrap_or(0)].descriptor(engine, descriptor).map_err(Problem::at(0))
    }
}

impl Statement<'_, '_> {
    /// What a descriptor does, with the options behind its destination.
    fn operation(&mut self, name: &str, from: &Pattern, to: &Pattern) -> Parsed<DmaOp> {
        let (mut constant, mut shape, mut element_size) = (None, None, from.dtype.bytes().max(to.dtype.bytes()) as u8);
        while let Some((at, key)) = self.cursor.option() {
            match (name, key.as_str()) {
                ("min" | "max", "constant") => constant = Some(self.finite()?),
                ("transpose", "element") => element_size = self.integer()?,
                ("transpose", "shape") => {
                    let lengths: Vec<u32> = self.cursor.one_or_list(|cursor| self.scope.integer(cursor))?;
                    shape =
                        Some(lengths.try_into().map_err(|_| Problem::new(at, "the shape is [1, 1, ROWS, COLUMNS]"))?);
                }
                _ => return Err(unknown_option(at, &key)),
            }
        }
        Ok(match name {
            "copy" => DmaOp::Copy,
            "cast" => DmaOp::Cast,
            "add" => DmaOp::Add,
            "fma" => DmaOp::Fma,
            "min" => DmaOp::Min(constant),
            "max" => DmaOp::Max(constant),
            _ => {
                let implied = [1, 1, from.sizes[1], from.sizes[0] / u64::from(element_size.max(1))];
                require!(implied.iter().all(|&length| length <= u32::MAX.into()), self.start, "the tile is too large");
                DmaOp::Transpose { shape: shape.unwrap_or(implied.map(|length| length as u32)), element_size }
            }
        })
    }
}
