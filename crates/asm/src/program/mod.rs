//! Gives meaning to the statements of an assembly file.

mod collectives;
mod dma;
mod tables;
mod tiles;
mod variables;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use hadal_isa::{Engine, Generation, Symbol};
use hadal_neff::Fp8Config;
use hadal_numerics::Format;

pub(crate) use self::dma::KINDS;
use self::variables::Tensor;
use crate::builder::{Built, CORES};
use crate::error::{Parsed, Problem, require};
use crate::language::cursor::{Cursor, unknown_option};
use crate::language::expression::Scope;
use crate::language::number::Number;
use crate::language::pulse::Pulse;
use crate::language::unroll::{self, Interpreter, Place, directive};
use crate::language::values::Budget;
use crate::stream::Stream;
use crate::tiles::TileNames;
use crate::{Builder, CoreBuilder, Error, Expectation, ExpectedStop, Loaded, Settings, limits};

const DIRECTIVES: &str = "the directives are .hadal .target .core .engine, .input .output .constant .scratch \
    .temporary .pointer .remote .list .arguments .addresses .ids, .values .expect .option, .queue .block .copy .cast .transpose .add .fma .min .max, \
    .groups .pairs .streams, .semaphore .register .fp8 .tables, .source .tile .touch, and .let .repeat .if .else .end";

/// Whether a directive counts toward the limit on declarations.
pub(crate) fn is_declaration(directive: &str) -> bool {
    !matches!(directive, "core" | "engine" | "source" | "touch")
}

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

/// What the text says of a core that the builder has no use for.
#[derive(Default)]
struct Core {
    streams: [Stream; 5],
    tiles: TileNames,
    /// The declared type of each variable that has one, by id.
    formats: HashMap<u32, Format>,
    /// Each `.remote`'s name, and where it stands.
    remotes: Vec<(String, Place)>,
}

struct Program<'a, 'p> {
    path: &'a Path,
    /// The path, as source lines have it.
    file: Arc<str>,
    builder: Builder,
    generation: Option<Generation>,
    /// The values of each input.
    inputs: Vec<Option<crate::OwnInput>>,
    outputs: Vec<Tensor>,
    expectations: Vec<Expectation>,
    stop: Option<ExpectedStop>,
    settings: Settings,
    cores: [Core; CORES],
    /// None before the first `.core`, where declarations hold for both cores and instructions go to the first.
    core: Option<usize>,
    engine: Option<Engine>,
    budget: Budget<'p>,
    declarations: usize,
    table_statements: usize,
    lenders: Vec<PathBuf>,
}

pub(crate) fn assemble(text: &str, path: &Path, pulse: Pulse) -> Result<Loaded, Error> {
    let text = text.trim_start_matches('\u{feff}');
    let name = path.with_extension("neff");
    let file = Arc::<str>::from(path.to_string_lossy());
    let mut program = Program {
        path,
        file: file.clone(),
        // Declarations may come before the `.target` that replaces this generation.
        builder: Builder::new(&name.file_name().unwrap_or_default().to_string_lossy(), Generation::Sunda),
        generation: None,
        inputs: Vec::new(),
        outputs: Vec::new(),
        expectations: Vec::new(),
        cores: Default::default(),
        core: None,
        engine: None,
        budget: Budget::new(pulse),
        declarations: 0,
        table_statements: 0,
        lenders: Vec::new(),
        stop: None,
        settings: Settings::default(),
    };
    program.cores.iter_mut().flat_map(|core| &mut core.streams).for_each(|stream| stream.file = Some(file.clone()));
    program.read(text).map_err(|problem| program.budget.pulse.explain(problem.locate(path, text)))?;
    let Program { builder, inputs, expectations, stop, settings, lenders: files, .. } = program;
    let built = builder.finish().map_err(|cause| Error::file(path, cause))?;
    Ok(Loaded { inputs, settings, expectations, stop, files, ..built })
}

impl Interpreter for Program<'_, '_> {
    fn statement(&mut self, text: &str, place: Place, scope: &mut Scope) -> Parsed {
        let Some((name, cursor)) = directive(text) else {
            let (generation, engine) = (self.generation()?, self.engine()?);
            let core = self.core.unwrap_or(0);
            let symbols = self.builder.cores[core].symbols();
            return self.cores[core].streams[engine as usize].statement(text, place, generation, symbols);
        };
        let statement = &mut Statement { start: cursor.at(), cursor, place, scope };
        if is_declaration(&name) {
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
            "tile" => self.tile(statement)?,
            "touch" => {
                let (engine, core) = (self.engine()? as usize, self.core.unwrap_or(0));
                let Core { streams, tiles, .. } = &mut self.cores[core];
                streams[engine].touch(&mut statement.cursor, place, statement.scope, tiles)?;
            }
            "ids" => self.ids(statement)?,
            "list" => self.list(statement, CoreBuilder::list)?,
            "arguments" => self.list(statement, CoreBuilder::argument_table)?,
            "addresses" => {
                let begun =
                    self.selected().flat_map(|core| &self.cores[core].streams).any(|stream| !stream.built.is_empty());
                require!(!begun, 0, "`.addresses` must come before the core's instructions");
                self.list(statement, CoreBuilder::address_table)?;
            }
            "groups" => self.groups(statement)?,
            "pairs" => self.pairs(statement)?,
            "streams" => self.streams(statement)?,
            "fp8" => self.fp8(statement)?,
            "tables" => self.tables(statement)?,
            operation if dma::OPERATIONS.contains(&operation) => self.descriptor(statement, operation)?,
            _ => return Err(Problem::new(0, format_args!("unknown directive `.{name}`")).hint(DIRECTIVES)),
        }
        statement.cursor.finish()
    }

    fn step(&mut self) -> Result<(), &'static str> {
        self.budget.pulse.step()
    }
}

impl Program<'_, '_> {
    fn read(&mut self, text: &str) -> Parsed {
        require!(!text.trim().is_empty(), 0, "the file is empty");
        require!(!text.starts_with("version https://git-lfs"), 0, "this is a Git LFS pointer; run `git lfs pull`");
        unroll::run(text, Scope::default(), self)?;
        let generation = self.generation()?;
        let streams = || self.cores.iter().flat_map(|core| &core.streams);
        require!(streams().any(|stream| !stream.built.is_empty()), 0, "the file has no instructions");
        for (core, builder) in self.cores.iter_mut().zip(&mut self.builder.cores) {
            for (stream, engine) in core.streams.iter_mut().zip(Engine::ALL) {
                stream.finish(generation, builder.symbols())?;
                *builder.stream(engine) = std::mem::take(&mut stream.built);
            }
        }
        self.check_remotes()?;
        let hint = |cause| Problem::new(0, cause).hint(tables::SHARE_OUT);
        self.builder.cores.iter_mut().try_for_each(CoreBuilder::default_tables).map_err(hint)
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
    fn selected(&self) -> std::ops::Range<usize> {
        self.core.map_or(0..CORES, |core| core..core + 1)
    }

    /// Makes a declaration on each of them.
    fn on_selected<T>(&mut self, at: usize, mut declare: impl FnMut(&mut CoreBuilder) -> Built<T>) -> Parsed {
        self.selected().try_for_each(|core| declare(&mut self.builder.cores[core]).map(drop)).map_err(Problem::at(at))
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
        self.builder.generation = generation;
        Ok(())
    }

    fn select_core(&mut self, statement: &mut Statement) -> Parsed {
        let core: usize = statement.integer()?;
        require!(core < self.cores.len(), statement.start, "the cores are 0 and 1");
        self.builder.core(core);
        (self.core, self.engine) = (Some(core), None);
        Ok(())
    }

    fn select_engine(&mut self, statement: &mut Statement) -> Parsed {
        self.generation()?;
        self.engine = Some(statement.choice()?);
        Ok(())
    }

    /// `.semaphore NAME = NUMBER` or `.register NAME = NUMBER`
    fn name_number(&mut self, statement: &mut Statement, kind: Symbol) -> Parsed {
        let name = &*statement.cursor.name()?;
        let prefix = if kind == Symbol::Register { 'r' } else { 's' };
        let taken = ['r', 's', 'e'].into_iter().any(|prefix| numbered(name, prefix).is_some());
        require!(!taken, statement.start, "`{name}` is the name of a register, a semaphore or an event already");
        statement.cursor.expect("=")?;
        let number = small_number(&mut statement.cursor, statement.scope, prefix)?;
        let define = if kind == Symbol::Register { CoreBuilder::name_register } else { CoreBuilder::name_semaphore };
        self.on_selected(statement.start, |core| define(core, name, number))?;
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
        let mut config = Fp8Config::default();
        while let Some((at, key)) = statement.cursor.option() {
            let mut flag = || statement.scope.flag(&mut statement.cursor);
            match key.as_str() {
                "fp8_range_extension" => config.fp8_range_extension = flag()?,
                "ocp_sat" => config.ocp_sat = flag()?,
                "fp8_sis" => config.fp8_sis = flag()?,
                "fp8_sns" => config.fp8_sns = flag()?,
                "emax_fp8_e4m3" => config.emax_fp8_e4m3 = statement.integer::<i8>()?.into(),
                "emax_fp8_e5m2" => config.emax_fp8_e5m2 = statement.integer::<i8>()?.into(),
                _ => {
                    let defaults = serde_json::json!(Fp8Config::default());
                    return Err(unknown_option(at, &key).hint(format_args!("the options and defaults are {defaults}")));
                }
            }
        }
        self.selected().for_each(|core| self.builder.cores[core].fp8(config));
        Ok(())
    }
}
