//! What every command that runs a program needs first: the program, its inputs and the machine's options.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use hadal_asm::{Expectation, ExpectedStop, Loaded, Settings};
use hadal_machine::{Options, Program, Schedule};
use hadal_tensors::{Bytes, Source, Tensor, TensorSpec};

use crate::failure::{Failure, Outcome};
use crate::terminal;

/// A program, with what its assembly file says about running it.
pub struct Opened {
    pub program: Program,
    /// For each input, the values that the file gives it.
    own_inputs: Vec<Option<Bytes>>,
    settings: Settings,
    pub expectations: Vec<Expectation>,
    pub stop: Option<ExpectedStop>,
}

impl Opened {
    /// Opens a program and shows its warnings.
    pub fn open(path: &Path) -> Outcome<Self> {
        let opened = Self::open_quietly(path)?;
        terminal::warn(&opened.program.neff().warnings);
        Ok(opened)
    }

    pub fn open_quietly(path: &Path) -> Outcome<Self> {
        let Loaded { neff, inputs, settings, expectations, stop, .. } =
            hadal_asm::open(path).map_err(Failure::input)?;
        Ok(Self { program: Program::new(neff)?, own_inputs: inputs, settings, expectations, stop })
    }
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Inputs")]
pub struct InputFlags {
    /// A folder of NAME.npy, an .npz or a .safetensors
    #[arg(short, long, value_name = "PATH")]
    pub inputs: Option<PathBuf>,
    /// One input from one file, in place of that in --inputs; can be repeated
    #[arg(long, value_name = "NAME=FILE", value_parser = binding, allow_hyphen_values = true)]
    pub input: Vec<(String, PathBuf)>,
    /// Draw the inputs that no file gives: floats in [-1, 1), integers from 0 to 2
    #[arg(long, value_name = "SEED")]
    pub random: Option<u64>,
}

fn binding(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (name, file) = text.split_once('=').ok_or("write NAME=FILE; for a folder or an archive, use --inputs")?;
    Ok((name.to_owned(), file.into()))
}

/// A tensor for each of a program's inputs.
pub struct Inputs {
    pub tensors: Vec<Tensor>,
    /// All have the values that the assembly file gives, so its expectations apply.
    pub own: bool,
    /// Some are random.
    pub drawn: bool,
}

impl InputFlags {
    /// Takes each input from the first that has it: `--input`, `--inputs`, `--random`, the assembly file. If no flag
    /// is given, the rest are drawn from `default_seed`.
    pub fn resolve(&self, opened: &Opened, default_seed: Option<u64>) -> Outcome<Inputs> {
        let declared = opened.program.inputs();
        let mut files = HashMap::new();
        for (name, file) in &self.input {
            if !declared.iter().any(|spec| spec.name == *name) {
                return Err(Failure::input(format_args!("there is no input `{name}`; {}", names("inputs", declared))));
            }
            if files.insert(name, file).is_some() {
                return Err(Failure::input(format_args!("--input gives `{name}` twice")));
            }
        }
        let collection = self.inputs.as_deref().map(|path| Collection::open(path, declared)).transpose()?;
        let default_seed = default_seed.filter(|_| self.inputs.is_none() && self.input.is_empty());
        let mut inputs = Inputs { tensors: Vec::new(), own: true, drawn: false };
        for (spec, own) in declared.iter().zip(&opened.own_inputs) {
            // With --inputs, a misspelt file must not fall back on other values unnoticed.
            let listed = collection.as_ref().filter(|collection| collection.contains(spec) || self.random.is_none());
            let tensor = match (files.get(&spec.name), listed, own.as_ref().filter(|_| self.random.is_none())) {
                (Some(file), ..) => single(file, spec)?,
                (_, Some(collection), _) => collection.read(spec)?,
                (.., Some(values)) => {
                    inputs.tensors.push(Tensor::from_bytes(spec.clone(), values.clone())?);
                    continue;
                }
                _ => {
                    inputs.drawn = true;
                    Tensor::random(spec.clone(), self.random.or(default_seed).ok_or_else(|| missing(spec))?)?
                }
            };
            inputs.own = false;
            inputs.tensors.push(tensor);
        }
        Ok(inputs)
    }
}

fn missing(spec: &TensorSpec) -> Failure {
    let name = &spec.name;
    Failure::input(format_args!("the input `{name}`, a {spec}, is missing; use --inputs, --input or --random"))
}

/// The array of the tensor's name in a file, or else its only one.
fn single(file: &Path, spec: &TensorSpec) -> Outcome<Tensor> {
    let source = Source::open(file)?;
    let only = source.names().next().filter(|_| source.names().len() == 1 && !file.is_dir());
    Ok(source.read_as(only.unwrap_or(&spec.name), spec)?)
}

/// `the program's inputs are `a`, `b``, cut short if there are many.
pub fn names(kind: &str, declared: &[TensorSpec]) -> String {
    const SHOWN: usize = 8;
    let names = Vec::from_iter(declared.iter().take(SHOWN).map(|spec| format!("`{}`", spec.name))).join(", ");
    match declared.len() {
        0 => format!("the program has no {kind}"),
        1..=SHOWN => format!("the program's {kind} are {names}"),
        _ => format!("the program's {kind} are {names} and more, which `hadal info` lists"),
    }
}

/// Arrays for a program's inputs or outputs, by name. A lone `.npy` serves a lone tensor, whatever it is called.
pub struct Collection {
    source: Source,
    lone: Option<String>,
}

impl Collection {
    pub fn open(path: &Path, declared: &[TensorSpec]) -> Outcome<Self> {
        let source = Source::open(path)?;
        let is_npy = path.is_file() && path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("npy"));
        let lone = source.names().next().filter(|_| is_npy && declared.len() == 1).map(str::to_owned);
        Ok(Self { source, lone })
    }

    pub fn contains(&self, spec: &TensorSpec) -> bool {
        self.lone.is_some() || self.source.contains(&spec.name)
    }

    pub fn read(&self, spec: &TensorSpec) -> Outcome<Tensor> {
        Ok(self.source.read_as(self.lone.as_ref().unwrap_or(&spec.name), spec)?)
    }
}

const BUDGET_HELP: &str = "End a loop once a core has executed this many instructions; large ones count as several";

#[derive(Args, Clone)]
#[command(next_help_heading = "Machine")]
pub struct MachineFlags {
    /// The order in which engines and DMA queues act; a correct program gives the same bytes under each [default: eager]
    #[arg(long, value_name = "eager|lazy|SEED")]
    schedule: Option<Schedule>,
    /// The most threads to use [default: one for each processor]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
    #[arg(long, value_name = "N", help = format!("{BUDGET_HELP} [default: {}]", Options::BUDGET))]
    budget: Option<u64>,
    /// Round narrowing casts stochastically, from this seed, and not to nearest even
    #[arg(long, value_name = "SEED")]
    stochastic_rounding: Option<u64>,
    /// The transfers that a DMA queue holds before its issuer stalls [default: no bound]
    #[arg(long, value_name = "N")]
    ring_depth: Option<NonZeroUsize>,
}

impl MachineFlags {
    /// The flags, over the file's own settings. Call this before making any tensor: it also bounds the threads that
    /// convert and draw them.
    pub fn options(&self, opened: &Opened) -> Options {
        if let Some(threads) = self.threads.filter(|&threads| threads < processors()) {
            // In a host process that has the pool already, that one serves.
            let _ = rayon::ThreadPoolBuilder::new().num_threads(threads.get()).build_global();
        }
        let mut options = Options::from(&opened.settings);
        options.schedule = self.schedule.unwrap_or(options.schedule);
        options.threads = self.threads;
        options.budget = self.budget.unwrap_or(options.budget);
        options.stochastic_rounding = self.stochastic_rounding.or(options.stochastic_rounding);
        options.ring_depth = self.ring_depth.or(options.ring_depth);
        options
    }
}

pub fn processors() -> NonZeroUsize {
    std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
}
