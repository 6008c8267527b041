//! `--dump`: a variable, or a range of SBUF or PSUM, at a chosen moment of a run.

use std::collections::HashMap;
use std::path::PathBuf;
use std::str::FromStr;

use hadal_machine::observe::{Memory, Observer, Region, Space, Step, View};
use hadal_machine::{Engine, Format, Machine, Program, Site};
use hadal_tensors::{Destination, Tensor, TensorSpec};
use serde::Deserialize;

use crate::failure::{Failure, Outcome};

const PARTITIONS: usize = 128;

/// `WHAT[@WHEN]=FILE`, as it was typed.
#[derive(Clone)]
pub struct Request {
    what: String,
    typed: Option<(Format, Vec<usize>)>,
    core: Option<usize>,
    when: Option<When>,
    file: PathBuf,
}

#[derive(Clone, Copy)]
enum When {
    After(Engine, usize),
    End,
}

fn number(text: &str) -> Result<usize, String> {
    let (digits, radix) = text.trim().strip_prefix("0x").map_or((text.trim(), 10), |digits| (digits, 16));
    usize::from_str_radix(digits, radix).map_err(|_| format!("`{text}` is not a number"))
}

/// `bf16[128,512]`
fn type_and_shape(text: &str) -> Result<(Format, Vec<usize>), String> {
    let (name, axes) = text.trim_end_matches(']').split_once('[').ok_or("write the type as TYPE[SHAPE]")?;
    let format =
        hadal_asm::format_named(&name.to_ascii_lowercase()).ok_or_else(|| format!("`{name}` is not a type"))?;
    Ok((format, axes.split_terminator(',').map(number).collect::<Result<_, _>>()?))
}

/// `[CORE:]ENGINE:INDEX` or `[CORE:]end`
fn moment(text: &str) -> Result<(Option<usize>, When), String> {
    let (core, rest) = match text.split_once(':').map(|(core, rest)| (core.parse(), rest)) {
        Some((Ok(core), rest)) => (Some(core), rest),
        _ => (None, text),
    };
    match rest.split_once(':') {
        Some((engine, index)) => Ok((core, When::After(engine.parse().map_err(|it| format!("{it}"))?, number(index)?))),
        None if rest.eq_ignore_ascii_case("end") => Ok((core, When::End)),
        None => Err("after @, write [CORE:]ENGINE:INDEX or [CORE:]end".into()),
    }
}

impl FromStr for Request {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (subject, file) = text.split_once('=').filter(|(_, file)| !file.is_empty()).ok_or("end it with =FILE")?;
        let (what, moment) = match subject.rsplit_once('@') {
            Some((what, when)) => (what, Some(moment(when)?)),
            None => (subject, None),
        };
        // A variable's own name may have colons.
        let (what, typed) = match what.rsplit_once(':').filter(|_| what.ends_with(']')) {
            Some((what, typed)) => (what, Some(type_and_shape(typed)?)),
            None => (what, None),
        };
        let (core, when) = (moment.and_then(|(core, _)| core), moment.map(|(_, when)| when));
        Ok(Self { what: what.into(), typed, core, when, file: file.into() })
    }
}

struct Dump {
    spec: TensorSpec,
    core: usize,
    region: Region,
    /// `None` for the end of the run.
    after: Option<Site>,
    destination: Destination,
    bytes: Option<Vec<u8>>,
}

impl Request {
    fn resolve(&self, program: &Program) -> Result<Dump, String> {
        if self.core.is_some_and(|core| core >= program.cores()) {
            return Err(format!("the program's last core is {}", program.cores() - 1));
        }
        let cores = self.core.map_or(0..program.cores(), |core| core..core + 1);
        let variable = cores.clone().find_map(|core| Some((core, program.variable(core, &self.what)?)));
        let (core, (spec, region)) = match variable {
            Some((core, region)) => (core, (self.variable_spec(program, core, region.run)?, region)),
            None => (cores.start, self.range(program, cores.start)?),
        };
        let after = match self.when {
            Some(When::After(engine, index)) => match program.instruction_count(core, engine) {
                count if index < count => Some(Site { core, engine, index }),
                count => return Err(format!("core {core} {engine} has {count} instructions, counted from 0")),
            },
            _ => None,
        };
        let destination = Destination::npy(&self.file).map_err(|cause| cause.to_string())?;
        Ok(Dump { spec, core, region, after, destination, bytes: None })
    }

    /// As it was typed, or as the NEFF describes it, or else as bytes.
    fn variable_spec(&self, program: &Program, core: usize, size: u64) -> Result<TensorSpec, String> {
        let spec = |(format, shape)| TensorSpec::new(&self.what, format, shape);
        let fits = |spec: &TensorSpec| spec.bytes() as u64 == size;
        if let Some(typed) = self.typed.clone().map(spec) {
            return if fits(&typed) { Ok(typed) } else { Err(format!("its {size} bytes are not a {typed}")) };
        }
        let declared = program.inputs().iter().chain(program.outputs()).find(|spec| spec.name == self.what).cloned();
        let described = declared.or_else(|| described(program, core, &self.what).map(spec));
        Ok(described.filter(fits).unwrap_or_else(|| spec((Format::U8, vec![size as usize]))))
    }

    /// `sbuf.p32+0x100`
    fn range(&self, program: &Program, core: usize) -> Result<(TensorSpec, Region), String> {
        let place = self.what.to_ascii_lowercase();
        let (place, offset) = place.split_once('+').unwrap_or((&place, "0"));
        let (space, first) = match place.split_once(".p").unwrap_or((place, "0")) {
            ("sbuf", first) => (Space::Sbuf, number(first)?),
            ("psum", first) => (Space::Psum, number(first)?),
            _ => return Err("it is neither a variable in HBM, as `hadal dis` lists them, nor a place".into()),
        };
        let typed = self.typed.clone().filter(|(_, shape)| !shape.is_empty());
        let (format, shape) = typed.ok_or("give it a type and a shape, as in sbuf+0x100:bf16[128,512]")?;
        let (partitions, run) = (shape[0], TensorSpec::new("", format, &shape[1..]).bytes());
        let (offset, size) = (number(offset)?, program.generation().geometry().partition_bytes(space) as usize);
        if partitions == 0 || first.saturating_add(partitions) > PARTITIONS || offset.saturating_add(run) > size {
            return Err(format!("it does not lie in {space}, which has {PARTITIONS} partitions of {size} bytes"));
        }
        let (memory, mask) = (Memory::OnChip { core, space }, u128::MAX >> (PARTITIONS - partitions) << first);
        Ok((TensorSpec::new(&self.what, format, shape), Region::contiguous(memory, mask, offset as u64, run as u64)))
    }
}

/// A variable's type and shape in the core's `tensor_map.json`, which a NEFF need not have.
fn described(program: &Program, core: usize, name: &str) -> Option<(Format, Vec<usize>)> {
    #[derive(Deserialize)]
    struct Entry {
        dtype: String,
        tf_shape: Vec<usize>,
    }
    let member = program.neff().archive.get(&format!("{}/tensor_map.json", program.neff().cores[core].name))?;
    let mut entries: HashMap<String, serde_json::Value> = serde_json::from_slice(member).ok()?;
    let entry = Entry::deserialize(entries.remove(name)?).ok()?;
    Some((Format::from_name(&entry.dtype)?, entry.tf_shape))
}

/// The dumps of one run.
pub struct Dumps(Vec<Dump>);

impl Dumps {
    pub fn new(program: &Program, requests: &[Request]) -> Outcome<Self> {
        let refused = |request: &Request, why| Failure::input(format_args!("cannot dump `{}`: {why}", request.what));
        let dumps = requests.iter().map(|request| request.resolve(program).map_err(|why| refused(request, why)));
        dumps.collect::<Outcome<_>>().map(Self)
    }

    pub fn are_due_early(&self) -> bool {
        self.0.iter().any(|dump| dump.after.is_some())
    }

    /// Each tensor and where it goes, once the run has ended.
    pub fn finish(self, machine: &Machine) -> Outcome<Vec<(Destination, Tensor)>> {
        let finish = |dump: Dump| {
            let bytes = if dump.after.is_some() { dump.bytes } else { machine.view(dump.core).read(&dump.region) };
            let name = &dump.spec.name;
            let never = || Failure::input(format_args!("cannot dump `{name}`: the run never came to that instruction"));
            let bytes = bytes.ok_or_else(never)?;
            Ok((dump.destination, Tensor::from_bytes(dump.spec, bytes)?))
        };
        self.0.into_iter().map(finish).collect()
    }
}

impl Observer for Dumps {
    /// A later step replaces an earlier one: the landing of a transfer, or the next turn of a loop.
    fn after(&mut self, step: &Step, view: &View) {
        for dump in self.0.iter_mut().filter(|dump| dump.after == Some(step.site)) {
            dump.bytes = view.read(&dump.region);
        }
    }
}
