//! Gives meaning to the statements of an assembly file.

mod dma;
mod members;
mod tables;
mod variables;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::Path;
use std::rc::Rc;
use std::str::FromStr;

use hadal_isa::{Engine, Generation, Symbol};
use hadal_neff::{Fp8Config, Neff};
use serde_json::{Map, Value, json};

use self::tables::TableSet;
use self::variables::{Tensor, Variable};
use crate::error::{Parsed, Problem, require};
use crate::language::cursor::{Cursor, unknown_option};
use crate::language::expression::Scope;
use crate::language::number::Number;
use crate::language::unroll::{self, Interpreter, Place, directive};
use crate::language::values::Budget;
use crate::names::Names;
use crate::stream::Stream;
use crate::{Error, Expectation, ExpectedStop, Loaded, Settings, limits};

const STATE_BUFFER: &str = "SB";
const DIRECTIVES: &str = "the directives are .hadal .target .core .engine, .input .output .constant .scratch \
    .temporary .pointer .remote, .values .expect .option, .queue .block .copy .cast .transpose .add .fma .min .max, \
    .semaphore .register .fp8 .tables .source, and .let .repeat .if .else .end";

/// A directive whose name has been read.
struct Statement<'a, 'c> {
    cursor: Cursor<'c>,
    /// Where its first argument starts.
    start: usize,
    place: Place,
    scope: &'a mut Scope,
}

impl Statement<'_, '_> {
    fn integer<T: TryFrom<i128>>(&mut self) -> Parsed<T> {
        self.scope.integer(&mut self.cursor)
    }

    /// The name of a generation or of an engine.
    fn choice<T: FromStr<Err = hadal_isa::UnknownName>>(&mut self) -> Parsed<T> {
        let at = self.cursor.at();
        self.cursor.take_while(|character| !character.is_whitespace()).parse().map_err(|cause| Problem::new(at, cause))
    }
}

/// The number in a word such as `s5`.
fn numbered(word: &str, prefix: char) -> Option<u8> {
    word.strip_prefix([prefix, prefix.to_ascii_uppercase()])?.parse().ok()
}

/// A semaphore or a register, written as in an instruction or as an expression.
fn small_number(cursor: &mut Cursor, scope: &Scope, prefix: char) -> Parsed<u8> {
    let Some(number) = cursor.clone().word().and_then(|word| numbered(word, prefix)) else {
        return scope.integer(cursor);
    };
    cursor.word();
    Ok(number)
}

#[derive(Default)]
struct Core {
    variables: Vec<Variable>,
    names: Names,
    scratch_end: u64,
    queues: Map<String, Value>,
    /// The queue of each queue name and instance name.
    rings: HashMap<String, String>,
    fp8: Option<Value>,
    tables: Vec<TableSet>,
    streams: [Stream; 5],
    blocks: [Vec<dma::Block>; 5],
    next_block: [HashMap<String, u32>; 5],
}

impl Core {
    fn declare(&mut self, at: usize, variable: Variable) -> Parsed<u32> {
        let id = self.names.declare(&variable.name);
        let id = id.ok_or_else(|| Problem::new(at, format_args!("`{}` is declared already", variable.name)))?;
        self.variables.push(variable);
        Ok(id)
    }

    fn id(&self, at: usize, name: &str) -> Parsed<u32> {
        let id = self.names.variable(name).or(name.eq_ignore_ascii_case(STATE_BUFFER).then_some(0));
        id.ok_or_else(|| Problem::new(at, format_args!("no earlier variable is called `{name}`")))
    }
}

struct Program<'a> {
    path: &'a Path,
    generation: Option<Generation>,
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
    expectations: Vec<Expectation>,
    stop: Option<ExpectedStop>,
    settings: Settings,
    cores: [Core; 2],
    core_count: usize,
    /// None before the first `.core`, where declarations hold for both cores and instructions go to the first.
    core: Option<usize>,
    engine: Option<Engine>,
    budget: Budget,
    declarations: usize,
    table_statements: usize,
}

pub(crate) fn assemble(text: &str, path: &Path) -> Result<Loaded, Error> {
    let text = text.trim_start_matches('\u{feff}');
    let mut program = Program {
        path,
        generation: None,
        inputs: Vec::new(),
        outputs: Vec::new(),
        expectations: Vec::new(),
        cores: Default::default(),
        core_count: 1,
        core: None,
        engine: None,
        budget: Budget::default(),
        declarations: 0,
        table_statements: 0,
        stop: None,
        settings: Settings::default(),
    };
    let generation = program.read(text).map_err(|problem| problem.locate(path, text))?;
    let neff = Neff::new(program.archive(generation)?).map_err(|cause| Error::file(path, cause))?;
    let given = |input: Tensor| Some(Rc::unwrap_or_clone(input.values?).bytes.into());
    let inputs = program.inputs.into_iter().map(given).collect();
    let Program { expectations, stop, settings, .. } = program;
    Ok(Loaded { neff, generation, inputs, settings, expectations, stop })
}

impl Interpreter for Program<'_> {
    fn statement(&mut self, text: &str, place: Place, scope: &mut Scope) -> Parsed {
        let Some((name, cursor)) = directive(text) else {
            let (generation, engine) = (self.generation()?, self.engine()?);
            let core = &mut self.cores[self.core.unwrap_or(0)];
            return core.streams[engine as usize].statement(text, place, generation, &core.names);
        };
        let statement = &mut Statement { start: cursor.at(), cursor, place, scope };
        if !matches!(name.as_str(), "core" | "engine" | "source") {
            self.declarations += 1;
            require!(
                self.declarations <= limits::DECLARATIONS,
                0,
                "declarations are limited to {}",
                limits::DECLARATIONS
            );
        }
        match name.as_str() {
            "target" => self.target(statement)?,
            "core" => self.select_core(statement)?,
            "engine" => self.select_engine(statement)?,
            "input" => self.input(statement)?,
            "output" => self.output(statement)?,
            "constant" => self.constant(statement)?,
            "scratch" => self.scratch(statement)?,
            "temporary" => self.temporary(statement)?,
            "pointer" => self.pointer(statement)?,
            "remote" => self.remote(statement)?,
            "values" => self.values(statement)?,
            "expect" => self.expect(statement)?,
            "queue" => self.queue(statement)?,
            "block" => self.block(statement)?,
            "semaphore" => self.name_number(statement, Symbol::Semaphore)?,
            "register" => self.name_number(statement, Symbol::Register)?,
            "option" => self.option(statement)?,
            "source" => {
                let engine = self.engine()? as usize;
                self.cores[self.core.unwrap_or(0)].streams[engine].source(&mut statement.cursor, statement.scope)?;
            }
            "fp8" => self.fp8(statement)?,
            "tables" => self.tables(statement)?,
            operation if dma::OPERATIONS.contains(&operation) => self.descriptor(statement, operation)?,
            _ => return Err(Problem::new(0, format_args!("unknown directive `.{name}`")).hint(DIRECTIVES)),
        }
        statement.cursor.finish()
    }
}

impl Program<'_> {
    fn read(&mut self, text: &str) -> Parsed<Generation> {
        require!(!text.trim().is_empty(), 0, "the file is empty");
        require!(!text.starts_with("version https://git-lfs"), 0, "this is a Git LFS pointer; run `git lfs pull`");
        for core in &mut self.cores {
            core.declare(0, Variable::untyped(STATE_BUFFER.into(), json!({"type": "state-buffer"}), Place::default()))?;
        }
        unroll::run(text, Scope::default(), self)?;
        let generation = self.generation()?;
        let streams = || self.cores.iter().flat_map(|core| &core.streams);
        require!(streams().any(|stream| !stream.bytes.is_empty()), 0, "the file has no instructions");
        for Core { streams, names, .. } in &mut self.cores {
            streams.iter_mut().try_for_each(|stream| stream.finish(generation, names))?;
        }
        self.link_remotes()?;
        self.cores.iter_mut().try_for_each(|core| core.default_tables(generation))?;
        Ok(generation)
    }

    fn generation(&self) -> Parsed<Generation> {
        self.generation
            .ok_or_else(|| Problem::new(0, "no target is named yet").hint("start the file with `.target trn2`"))
    }

    fn engine(&self) -> Parsed<Engine> {
        let hint = "put `.engine pe`, `act`, `pool`, `dve` or `sp` before it";
        self.engine.ok_or_else(|| Problem::new(0, "this belongs to no engine").hint(hint))
    }

    /// The cores that a declaration holds for.
    fn selected(&mut self) -> &mut [Core] {
        &mut self.cores[self.core.map_or(0..2, |core| core..core + 1)]
    }

    fn target(&mut self, statement: &mut Statement) -> Parsed {
        let generation: Generation = statement.choice()?;
        let earlier = self.generation.replace(generation);
        require!(
            earlier.is_none_or(|earlier| earlier == generation),
            statement.start,
            "another target is named already"
        );
        statement.scope.learn_target(generation);
        Ok(())
    }

    fn select_core(&mut self, statement: &mut Statement) -> Parsed {
        let core: usize = statement.integer()?;
        require!(core < self.cores.len(), statement.start, "the cores are 0 and 1");
        (self.core, self.engine, self.core_count) = (Some(core), None, self.core_count.max(core + 1));
        Ok(())
    }

    fn select_engine(&mut self, statement: &mut Statement) -> Parsed {
        self.generation()?;
        self.engine = Some(statement.choice()?);
        Ok(())
    }

    /// `.semaphore NAME = NUMBER` or `.register NAME = NUMBER`
    fn name_number(&mut self, statement: &mut Statement, kind: Symbol) -> Parsed {
        let name = statement.cursor.word().ok_or_else(|| statement.cursor.expected("a name"))?;
        let prefix = if kind == Symbol::Register { 'r' } else { 's' };
        let taken = ['r', 's', 'e'].into_iter().any(|prefix| numbered(name, prefix).is_some());
        require!(!taken, statement.start, "`{name}` is the name of a register, a semaphore or an event already");
        statement.cursor.expect("=")?;
        let number = small_number(&mut statement.cursor, statement.scope, prefix)?;
        for core in self.selected() {
            require!(core.names.define(kind, name, number.into()), statement.start, "`{name}` is declared already");
        }
        statement.scope.numbers.insert(name.to_owned(), Number::Integer(number.into()));
        Ok(())
    }

    fn option(&mut self, statement: &mut Statement) -> Parsed {
        while let Some((at, key)) = statement.cursor.option() {
            match key.as_str() {
                "budget" => self.settings.budget = Some(statement.integer()?),
                "stochastic_rounding" => self.settings.stochastic_rounding = Some(statement.integer()?),
                "ring_depth" => {
                    self.settings.ring_depth = NonZeroUsize::new(statement.integer()?);
                    require!(self.settings.ring_depth.is_some(), at, "a ring holds at least one transfer");
                }
                "schedule" => {
                    let name = statement.cursor.keyword("eager or lazy")?;
                    require!(name == "eager" || name == "lazy", at, "the schedule here is eager or lazy");
                    self.settings.lazy = Some(name == "lazy");
                }
                _ => {
                    let hint = "the options are budget, stochastic_rounding, ring_depth and schedule";
                    return Err(unknown_option(at, &key).hint(hint));
                }
            }
        }
        Ok(())
    }

    fn fp8(&mut self, statement: &mut Statement) -> Parsed {
        let Fp8Config { emax_fp8_e4m3, emax_fp8_e5m2, .. } = Fp8Config::default();
        let mut config = json!({
            "emax_fp8_e4m3": emax_fp8_e4m3,
            "emax_fp8_e5m2": emax_fp8_e5m2,
            "fp8_range_extension": false,
            "ocp_sat": false,
            "fp8_sis": false,
            "fp8_sns": false,
        });
        while let Some((at, key)) = statement.cursor.option() {
            config[&key] = match config.get(&key) {
                Some(Value::Bool(_)) => statement.scope.flag(&mut statement.cursor)?.into(),
                Some(_) => statement.integer::<i8>()?.into(),
                None => {
                    return Err(unknown_option(at, &key).hint(format_args!("the options and defaults are {config}")));
                }
            };
        }
        self.selected().iter_mut().for_each(|core| core.fp8 = Some(config.clone()));
        Ok(())
    }

    /// Gives each remote variable the size and the offset that its owner declares.
    fn link_remotes(&mut self) -> Parsed {
        let (both, [first, second]) = (self.core_count == 2, &mut self.cores);
        let link = |core: &mut Core, owner: &Core| {
            for remote in core.variables.iter_mut().filter(|variable| variable.entry["type"] == "remote") {
                let name = remote.name.rsplit_once('{').map_or("", |(name, _)| name);
                let owned = owner.names.variable(name).map(|id| &owner.variables[id as usize]);
                let Some(owned) = owned.filter(|owned| both && owned.name == name) else {
                    return Err(Problem::new(remote.place.offset, format_args!("the other core declares no `{name}`")));
                };
                for key in ["size", "backing_variable_off"] {
                    remote.entry[key] = owned.entry[key].as_u64().unwrap_or(0).into();
                }
            }
            Ok(())
        };
        link(first, second).and_then(|()| link(second, first))
    }
}
