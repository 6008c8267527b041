//! `--dump`: a variable, or a range of SBUF or PSUM, at a chosen moment of a run.

use std::str::FromStr;

use hadal_machine::observe::{Observer, Region, Step, View};
use hadal_machine::{Engine, Machine, Program, Site};
use hadal_tensors::{Tensor, TensorSpec};

use crate::subject::{Moment, Subject, number};

/// What to dump and when, parsed from `WHAT[@WHEN]`.
#[derive(Clone)]
pub struct Probe {
    subject: Subject,
    core: Option<usize>,
    when: Option<When>,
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

impl FromStr for Probe {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (what, moment) = match text.rsplit_once('@').filter(|(_, after)| !numbers_a_tile(after)) {
            Some((what, when)) => (what, Some(moment(when)?)),
            None => (text, None),
        };
        let (core, when) = (moment.and_then(|(core, _)| core), moment.map(|(_, when)| when));
        Ok(Self { subject: what.parse()?, core, when })
    }
}

struct Dump {
    spec: TensorSpec,
    core: usize,
    region: Region,
    /// `None` for the end of the run.
    after: Option<Site>,
    bytes: Option<Vec<u8>>,
}

impl Probe {
    fn resolve(&self, program: &Program) -> Result<Dump, String> {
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
        Ok(Dump { spec, core, region, after, bytes: None })
    }
}

/// The dumps of one run.
#[derive(Default)]
pub struct Dumps(Vec<Dump>);

impl Dumps {
    /// Refuses a probe of something that the program does not have.
    pub fn new<'a>(program: &Program, probes: impl IntoIterator<Item = &'a Probe>) -> Result<Self, String> {
        let resolve =
            |it: &Probe| it.resolve(program).map_err(|why| format!("cannot dump `{}`: {why}", it.subject.what));
        probes.into_iter().map(resolve).collect::<Result<_, _>>().map(Self)
    }

    /// Whether it must observe the run.
    pub fn are_due_early(&self) -> bool {
        self.0.iter().any(|dump| dump.after.is_some())
    }

    /// A tensor for each probe, once the run has ended.
    pub fn finish(self, machine: &Machine) -> Result<Vec<Tensor>, String> {
        let finish = |dump: Dump| {
            let bytes = if dump.after.is_some() { dump.bytes } else { machine.view(dump.core).read(&dump.region) };
            let never = || format!("cannot dump `{}`: the run never came to that instruction", dump.spec.name);
            let bytes = bytes.ok_or_else(never)?;
            Tensor::from_bytes(dump.spec, bytes).map_err(|why| why.to_string())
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
