//! `--dump`: a variable, or a range of SBUF or PSUM, at a chosen moment of a run.

use std::path::PathBuf;
use std::str::FromStr;

use hadal_files::Files;
use hadal_machine::observe::{Observer, Region, Step, View};
use hadal_machine::{Engine, Machine, Program, Site};
use hadal_tensors::{Destination, Tensor, TensorSpec};

use crate::failure::{Failure, Outcome};
use crate::subject::{Moment, Subject, number};

/// `WHAT[@WHEN]=FILE`, as it was typed.
#[derive(Clone)]
pub struct Request {
    subject: Subject,
    core: Option<usize>,
    when: Option<When>,
    file: PathBuf,
}

#[derive(Clone, Copy)]
enum When {
    After(Engine, usize),
    End,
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

/// Whether what follows an `@` is as in `acc@2` or `acc@2:f32[128,4]`, and so is no moment.
fn numbers_a_tile(after: &str) -> bool {
    after.parse::<usize>().is_ok() || after.ends_with(']')
}

impl FromStr for Request {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (subject, file) = text.split_once('=').filter(|(_, file)| !file.is_empty()).ok_or("end it with =FILE")?;
        let (what, moment) = match subject.rsplit_once('@').filter(|(_, after)| !numbers_a_tile(after)) {
            Some((what, when)) => (what, Some(moment(when)?)),
            None => (subject, None),
        };
        let (core, when) = (moment.and_then(|(core, _)| core), moment.map(|(_, when)| when));
        Ok(Self { subject: what.parse()?, core, when, file: file.into() })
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
    fn resolve(&self, program: &Program, files: &mut Files) -> Result<Dump, String> {
        let moment =
            if let Some(When::After(engine, index)) = self.when { Moment::After(engine, index) } else { Moment::END };
        let (core, spec, region) = self.subject.locate(program, self.core, moment)?;
        let after = match self.when {
            Some(When::After(engine, index)) => match program.instruction_count(core, engine) {
                count if index < count => Some(Site { core, engine, index }),
                count => return Err(format!("core {core} {engine} has {count} instructions, counted from 0")),
            },
            _ => None,
        };
        let destination = Destination::npy(files, &self.file).map_err(|cause| cause.to_string())?;
        Ok(Dump { spec, core, region, after, destination, bytes: None })
    }
}

/// The dumps of one run.
pub struct Dumps(Vec<Dump>);

impl Dumps {
    pub fn new(program: &Program, requests: &[Request], files: &mut Files) -> Outcome<Self> {
        let refused =
            |request: &Request, why| Failure::input(format_args!("cannot dump `{}`: {why}", request.subject.what));
        let dumps = requests.iter().map(|request| request.resolve(program, files).map_err(|why| refused(request, why)));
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
