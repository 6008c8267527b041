//! Finding a tensor for each of a program's inputs.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use clap::Args;
use hadal_files::{Files, one_line};
use hadal_tensors::{Source, Tensor, TensorSpec};

use crate::failure::{Failure, Outcome};
use crate::ranks::path_of;
use crate::setup::Opened;
use crate::terminal;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Inputs")]
pub struct InputFlags {
    /// A folder of NAME.npy, an .npz or a .safetensors
    #[arg(short, long, value_name = "PATH")]
    pub inputs: Option<PathBuf>,
    /// One input from one file, in place of that in --inputs; can be repeated
    #[arg(long, value_name = "NAME=FILE", value_parser = binding, allow_hyphen_values = true)]
    input: Vec<(String, PathBuf)>,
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
    /// Some are random, though the user did not ask for that.
    pub arbitrary: bool,
    /// Those of these tensors.
    pub files: Files,
}

/// The tensors that earlier ranks have got, by their file and their name. Those without a file were drawn.
pub struct Store(Option<HashMap<(Option<PathBuf>, String), Tensor>>);

impl Store {
    /// One that does not share keeps nothing, so that a lone rank can write its inputs in place.
    pub fn new(shares: bool) -> Self {
        Self(shares.then(HashMap::new))
    }

    fn get(
        &mut self,
        file: Option<&Path>,
        spec: &TensorSpec,
        read: impl FnOnce() -> Outcome<Tensor>,
    ) -> Outcome<Tensor> {
        let Some(tensors) = &mut self.0 else { return read() };
        Ok(match tensors.entry((file.map(Path::to_owned), format!("{} {spec}", spec.name))) {
            Entry::Occupied(known) => known.into_mut().share(),
            Entry::Vacant(new) => new.insert(read()?).share(),
        })
    }
}

impl InputFlags {
    pub fn name_files(&self) -> bool {
        self.inputs.is_some() || !self.input.is_empty()
    }

    /// With a rank's own paths.
    pub fn of_rank(&self, rank: usize) -> Self {
        let input = self.input.iter().map(|(name, path)| (name.clone(), path_of(path, rank))).collect();
        Self { inputs: self.inputs.as_ref().map(|path| path_of(path, rank)), input, random: self.random }
    }

    /// Takes each input from the first that has it: `--input`, `--inputs`, `--random`, the assembly file. If no flag
    /// is given, the rest are drawn from `default_seed`.
    pub fn resolve(&self, opened: &Opened, default_seed: Option<u64>, store: &mut Store) -> Outcome<Inputs> {
        let (declared, singles) = (opened.program.inputs(), self.singles(opened.program.inputs())?);
        let open = |path| Collection::open(path, declared, "input");
        let collection = self.inputs.as_deref().map(open).transpose()?;
        if let Some(collection) = &collection {
            let wanted = declared.iter().filter(|spec| !singles.contains_key(spec.name.as_str()));
            collection.account_for_arrays(wanted, opened.program.outputs())?;
        }
        let seed = self.random.or(default_seed.filter(|_| !self.name_files()));
        let mut inputs = Inputs { tensors: Vec::new(), own: true, arbitrary: false, files: Files::default() };
        for (spec, own) in declared.iter().zip(&opened.own_inputs) {
            // With --inputs, a misspelt file must not fall back on other values unnoticed.
            let listed = collection.as_ref().filter(|collection| collection.has(spec) || self.random.is_none());
            let own = own.as_ref().filter(|_| self.random.is_none());
            let tensor = match (singles.get(spec.name.as_str()), listed, own) {
                (Some(file), ..) => store.get(Some(file), spec, || single(file, spec, &mut inputs.files))?,
                (_, Some(it), _) => {
                    store.get(Some(it.path), spec, || Ok(it.source.read_as(it.array_for(spec), spec)?))?
                }
                (.., Some(values)) => {
                    inputs.tensors.push(Tensor::from_bytes(spec.clone(), values.clone().map_err(Failure::input)?)?);
                    continue;
                }
                _ => {
                    inputs.arbitrary = self.random.is_none();
                    store.get(None, spec, || Ok(Tensor::random(spec.clone(), seed.ok_or_else(|| missing(spec))?)?))?
                }
            };
            inputs.own = false;
            inputs.tensors.push(tensor);
        }
        collection.iter().for_each(|collection| inputs.files.include(&collection.source.files()));
        Ok(inputs)
    }

    /// The files of `--input`, by name.
    fn singles(&self, declared: &[TensorSpec]) -> Outcome<HashMap<&str, &Path>> {
        let mut files = HashMap::new();
        for (name, file) in &self.input {
            if !declared.iter().any(|spec| spec.name == *name) {
                return Err(Failure::input(format_args!("there is no input `{name}`; {}", names("input", declared))));
            }
            if files.insert(name.as_str(), file.as_path()).is_some() {
                return Err(Failure::input(format_args!("--input gives `{name}` twice")));
            }
        }
        Ok(files)
    }
}

fn missing(spec: &TensorSpec) -> Failure {
    let name = one_line(&spec.name);
    Failure::input(format_args!("the input `{name}`, a {spec}, is missing; use --inputs, --input or --random"))
}

/// The array of the tensor's name in a file, or else its only one.
fn single(file: &Path, spec: &TensorSpec, files: &mut Files) -> Outcome<Tensor> {
    let source = Source::open(file)?;
    let only = source.names().next().filter(|_| source.names().len() == 1 && !file.is_dir());
    let tensor = source.read_as(only.unwrap_or(&spec.name), spec)?;
    files.include(&source.files());
    Ok(tensor)
}

/// `` `a`, `b` ``, cut short if there are many.
fn list<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 8;
    let more = if names.len() > SHOWN { format!(" and {} more", names.len() - SHOWN) } else { String::new() };
    Vec::from_iter(names.take(SHOWN).map(|name| format!("`{}`", one_line(name)))).join(", ") + &more
}

/// `` the program's inputs are `a`, `b` ``
fn names(kind: &str, declared: &[TensorSpec]) -> String {
    match declared {
        [] => format!("the program has no {kind}s"),
        _ => format!("the program's {kind}s are {}", list(declared.iter().map(|spec| spec.name.as_str()))),
    }
}

/// Arrays for a program's inputs or outputs, by name. A lone `.npy` serves a lone tensor, whatever it is called.
pub struct Collection<'a> {
    pub source: Source,
    path: &'a Path,
    declared: &'a [TensorSpec],
    /// `input` or `output`.
    kind: &'static str,
    lone: Option<String>,
}

impl<'a> Collection<'a> {
    pub fn open(path: &'a Path, declared: &'a [TensorSpec], kind: &'static str) -> Outcome<Self> {
        let source = Source::open(path)?;
        let is_npy = path.is_file() && path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("npy"));
        let lone = source.names().next().filter(|_| is_npy && declared.len() == 1).map(str::to_owned);
        Ok(Self { source, path, declared, kind, lone })
    }

    pub fn has(&self, spec: &TensorSpec) -> bool {
        self.source.contains(self.array_for(spec))
    }

    pub fn array_for<'s>(&'s self, spec: &'s TensorSpec) -> &'s str {
        self.lone.as_deref().or_else(|| self.source.name_for(&spec.name)).unwrap_or(&spec.name)
    }

    /// Refuses arrays that match nothing while one of the `wanted` tensors has none, since they were probably meant
    /// for it. Otherwise they cannot change the result, and get a warning. One file may hold both sides of a program,
    /// so arrays for the tensors `opposite` are in order.
    pub fn account_for_arrays(
        &self,
        mut wanted: impl Iterator<Item = &'a TensorSpec>,
        opposite: &[TensorSpec],
    ) -> Outcome {
        let mut strays = BTreeSet::from_iter(self.source.names());
        self.declared.iter().for_each(|spec| _ = strays.remove(self.array_for(spec)));
        opposite.iter().filter_map(|spec| self.source.name_for(&spec.name)).for_each(|name| _ = strays.remove(name));
        let (path, kind, listed) = (self.path.display(), self.kind, list(strays.iter().copied()));
        let refusal = |why: String| Err(Failure::input(format_args!("{path}: {why}; {}", names(kind, self.declared))));
        match wanted.find(|spec| !self.has(spec)) {
            Some(spec) if !strays.is_empty() => {
                refusal(format!("it has no array for `{}`, and no {kind} matches {listed}", one_line(&spec.name)))
            }
            Some(_) if !self.declared.iter().any(|spec| self.has(spec)) => {
                refusal(format!("it has an array for no {kind}"))
            }
            None if !strays.is_empty() => {
                terminal::warn(&[format!("{path}: not used, as no {kind} matches: {listed}")]);
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
