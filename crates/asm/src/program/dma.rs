//! The statements that declare DMA queues and static blocks.

use hadal_isa::Engine;
use hadal_neff::ENGINES;
use hadal_neff::limits::DESCRIPTOR_BYTES;
use hadal_numerics::Format;
use serde_json::{Value, json};

use super::{Core, Program, Statement, small_number};
use crate::error::{Parsed, Problem, require};
use crate::language::cursor::unknown_option;
use crate::language::number::Number;

pub const OPERATIONS: [&str; 7] = ["copy", "cast", "transpose", "add", "fma", "min", "max"];
const KINDS: [&str; 5] = ["data", "in", "out", "dynamic", "embedding_update"];
const DMA_ENGINES: u8 = 16;
const MAX_SOURCES: usize = 16;
const SIDE: &str = "a side is NAME[+OFFSET] [TYPE][BYTES, COUNT:STEP, ...], as in `x+64 f32[512, 128:1024]`";

/// A static block, kept as JSON text since there can be very many.
pub struct Block {
    /// Its keys other than `desc`.
    keys: String,
    descriptors: Vec<String>,
    pub line: u32,
}

impl Block {
    pub fn json(&self) -> String {
        format!("{{\"desc\":[{}],{}", self.descriptors.join(","), &self.keys[1..])
    }
}

pub fn queue_entry(kind: &str, owner: Engine) -> Value {
    json!({"type": kind, "owner": ENGINES[owner as usize], "num_queues": DMA_ENGINES})
}

/// One side of a descriptor.
struct Side {
    name: String,
    offset: u64,
    format: Format,
    sizes: Vec<u64>,
    steps: Vec<i64>,
}

impl Side {
    fn keys(&self, prefix: &str, entry: &mut Value) {
        entry[prefix] = self.name.as_str().into();
        entry[format!("{prefix}_off")] = self.offset.into();
        entry[format!("{prefix}_dtype")] = dtype(self.format).into();
        entry[format!("{prefix}_sizes")] = self.sizes.clone().into();
        entry[format!("{prefix}_steps")] = self.steps.clone().into();
    }
}

fn dtype(format: Format) -> &'static str {
    match format {
        Format::E3m4 => "float8e3",
        Format::E4m3 | Format::E4m3Fn => "float8e4",
        Format::E5m2 => "float8e5",
        Format::E2m1 => "uint8",
        _ => format.name(),
    }
}

impl Statement<'_, '_> {
    fn semaphores(&mut self) -> Parsed<Value> {
        Ok(self.cursor.one_or_list(|cursor| small_number(cursor, self.scope, 's'))?.into())
    }

    fn finite(&mut self) -> Parsed<Value> {
        let (at, number) = (self.cursor.at(), self.scope.number(&mut self.cursor)?);
        require!(number.float().is_finite(), at, "a descriptor cannot hold an infinity or a NaN");
        Ok(match number.value() {
            Number::Integer(integer) if i64::try_from(integer).is_ok() => (integer as i64).into(),
            _ => number.float().into(),
        })
    }

    /// A side that names no type has that of its variable; the SBUF then has `inherited`.
    fn side(&mut self, core: &Core, inherited: Option<Format>) -> Parsed<Side> {
        let (at, name) = (self.cursor.at(), self.cursor.name()?);
        let variable = &core.variables[core.id(at, &name)? as usize];
        let size = variable.entry["size"].as_u64();
        let offset = if self.cursor.eat("+") { self.integer()? } else { 0 };
        let typed = self.cursor.clone().word().is_some() && self.cursor.clone().option().is_none();
        let format =
            if typed { self.format()? } else { inherited.filter(|_| size.is_none()).unwrap_or(variable.format) };
        let mut side = Side { name: variable.name.clone(), offset, format, sizes: Vec::new(), steps: Vec::new() };
        if self.cursor.eat("[") {
            self.cursor.list("]", |cursor| {
                side.sizes.push(self.scope.integer(cursor)?);
                let stepped =
                    if side.steps.is_empty() { cursor.eat(":") } else { cursor.expect(":").map(|()| true)? };
                side.steps.push(if stepped { self.scope.integer(cursor)? } else { 1 });
                Ok(())
            })?;
        } else {
            side.sizes.push(size.ok_or_else(|| self.cursor.expected("`[`"))?.saturating_sub(offset));
            side.steps.push(1);
        }
        require!((1..=4).contains(&side.sizes.len()), at, "a side has 1 to 4 dimensions");
        let bytes = side.sizes.iter().fold(1u64, |bytes, &size| bytes.saturating_mul(size.max(1)));
        let spans =
            side.sizes.iter().zip(&side.steps).map(|(&size, step)| size.max(1).saturating_mul(step.unsigned_abs()));
        let within = offset.max(bytes).max(spans.fold(0, u64::saturating_add)) <= DESCRIPTOR_BYTES;
        require!(within, at, "the offset, sizes or steps are over the limit of 2^48 bytes");
        Ok(side)
    }

    fn descriptor(&mut self, core: &Core, operation: &str) -> Parsed<Value> {
        let arithmetic = !matches!(operation, "copy" | "cast" | "transpose");
        let (mut sources, mut source) = (Vec::new(), None::<Side>);
        while source.is_none() || arithmetic && self.cursor.eat(",") {
            require!(sources.len() < MAX_SOURCES, self.cursor.at(), "a descriptor has at most {MAX_SOURCES} sources");
            let mut entry = json!({});
            source.insert(self.side(core, None).map_err(|problem| problem.hint(SIDE))?).keys("from", &mut entry);
            while let Some((at, key)) = self.cursor.option() {
                if (operation, key.as_str()) != ("fma", "scale") {
                    return Err(unknown_option(at, &key));
                }
                (entry["scale"], entry["scale_dtype"]) = (self.finite()?, "float32".into());
            }
            sources.push(entry);
        }
        self.cursor.expect("->").map_err(|problem| problem.hint(SIDE))?;
        let to = self.side(core, source.as_ref().map(|source| source.format)).map_err(|problem| problem.hint(SIDE))?;
        let mut entry = if arithmetic { json!({"from_arr": sources}) } else { sources.swap_remove(0) };
        if matches!(operation, "copy" | "transpose") && source.as_ref().is_some_and(|source| source.format != to.format)
        {
            // Bytes move as they are, so the types must not suggest a conversion.
            entry["from_dtype"] = dtype(to.format).into();
        }
        to.keys("to", &mut entry);
        let mut element = source.as_ref().map_or(1, |source| source.format.bytes().max(to.format.bytes())) as u64;
        while let Some((at, key)) = self.cursor.option() {
            match (operation, key.as_str()) {
                ("min" | "max", "constant") => {
                    (entry["constant"], entry["constant_dtype"]) = (self.finite()?, "float32".into())
                }
                ("transpose", "element") => element = self.integer::<u8>()?.into(),
                ("transpose", "shape") => {
                    let shape: Vec<u32> = self.cursor.one_or_list(|cursor| self.scope.integer(cursor))?;
                    require!(shape.len() == 4, at, "the shape is [1, 1, ROWS, COLUMNS]");
                    entry["transpose_shape"] = shape.into();
                }
                _ => return Err(unknown_option(at, &key)),
            }
        }
        match source.filter(|_| operation == "transpose") {
            Some(Side { sizes, .. }) => {
                let tile = [1, 1, sizes.get(1).copied().unwrap_or(1), sizes[0] / element.max(1)];
                require!(tile.iter().all(|&length| length <= u32::MAX.into()), self.start, "the tile is too large");
                (entry["transpose_op"], entry["transpose_element_size"]) = ("WZXY".into(), element.into());
                if entry.get("transpose_shape").is_none() {
                    entry["transpose_shape"] = json!(tile);
                }
            }
            None => entry["op"] = operation.into(),
        }
        Ok(entry)
    }
}

impl Program<'_> {
    pub fn queue(&mut self, statement: &mut Statement) -> Parsed {
        let name = statement.cursor.name()?.into_owned();
        let mut entry = queue_entry("data", self.engine.unwrap_or(Engine::Sp));
        let mut instances = Vec::new();
        while let Some((at, key)) = statement.cursor.option() {
            match key.as_str() {
                "kind" => {
                    let kind = statement.cursor.keyword("a kind of queue")?;
                    require!(KINDS.contains(&kind.as_str()), at, "the kinds of queue are {}", KINDS.join(", "));
                    entry["type"] = kind.into();
                }
                "owner" => entry["owner"] = ENGINES[statement.choice::<Engine>()? as usize].into(),
                "engines" => entry["num_queues"] = statement.integer::<u8>()?.into(),
                "semaphores" => entry["semaphore_set"] = statement.semaphores()?,
                "indirect" => entry["indirect_memcpy"] = statement.scope.flag(&mut statement.cursor)?.into(),
                "instances" => {
                    instances = statement.cursor.one_or_list(|cursor| Ok(cursor.name()?.into_owned()))?;
                    entry["queue_instances"] = instances.clone().into();
                }
                _ => {
                    return Err(unknown_option(at, &key)
                        .hint("the options are kind, owner, engines, semaphores, indirect and instances"));
                }
            }
        }
        self.selected()
            .iter_mut()
            .try_for_each(|core| core.add_queue(statement.start, &name, &instances, entry.clone()))
    }

    pub fn block(&mut self, statement: &mut Statement) -> Parsed {
        let (engine, name) = (self.engine()?, statement.cursor.name()?.into_owned());
        let core = &mut self.cores[self.core.unwrap_or(0)];
        if !core.rings.contains_key(&name) {
            core.add_queue(statement.start, &name, &[], queue_entry("data", engine))?;
        }
        let line = statement.place.line;
        let mut keys = json!({"#comment": format!("line-{line}"), "queue": core.rings[&name]});
        if core.rings[&name] != name {
            keys["instance_name"] = name.as_str().into();
        }
        let mut id: Option<u32> = None;
        let next = core.next_block[engine as usize].entry(name).or_default();
        while let Some((at, key)) = statement.cursor.option() {
            match key.as_str() {
                "id" => id = Some(statement.integer()?),
                "semaphore" => keys["semaphore"] = small_number(&mut statement.cursor, statement.scope, 's')?.into(),
                "remote" => keys["remote_semaphores"] = statement.semaphores()?,
                "event" => keys["event"] = statement.integer::<u32>()?.into(),
                "function" => (keys["function_start"], *next) = (statement.cursor.name()?.into(), 0),
                _ => {
                    return Err(
                        unknown_option(at, &key).hint("the options are id, semaphore, remote, event and function")
                    );
                }
            }
        }
        let id = id.unwrap_or(*next);
        (keys["id"], *next) = (id.into(), id.saturating_add(1));
        core.blocks[engine as usize].push(Block { keys: keys.to_string(), descriptors: Vec::new(), line });
        Ok(())
    }

    pub fn descriptor(&mut self, statement: &mut Statement, operation: &str) -> Parsed {
        let engine = self.engine()?;
        let core = &mut self.cores[self.core.unwrap_or(0)];
        let descriptor = statement.descriptor(core, operation)?.to_string();
        let block = core.blocks[engine as usize].last_mut();
        let block = block.ok_or_else(|| Problem::new(0, "a descriptor must follow a `.block` of the same engine"))?;
        block.descriptors.push(descriptor);
        Ok(())
    }
}

impl Core {
    pub fn add_queue(&mut self, at: usize, name: &str, instances: &[String], entry: Value) -> Parsed {
        require!(!name.starts_with('#'), at, "a name cannot start with `#`");
        for ring in instances.iter().map(String::as_str).chain([name]) {
            require!(
                self.rings.insert(ring.to_owned(), name.to_owned()).is_none(),
                at,
                "the queue `{ring}` is declared already"
            );
        }
        self.queues.insert(name.to_owned(), entry);
        Ok(())
    }
}
