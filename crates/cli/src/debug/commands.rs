//! The debugger's commands. One that cannot be obeyed gives a hint, and changes nothing.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use hadal_files::Files;
use hadal_machine::observe::{Agent, Memory, Region, Use, View};
use hadal_machine::{Engine, Error, Format, Program, Site, Stop};
use hadal_tensors::{Destination, Tensor, TensorSpec};

use super::breakpoint::{self, Breakpoint};
use super::replay::{Focus, Replay};
use super::show;
use crate::subject::{Moment, Subject, is_name, number};

type Answer<T = String> = Result<T, String>;

/// A command, its arguments and what it does. Any start of a name stands for the first that has it.
const COMMANDS: [(&str, &str, &str); 18] = [
    ("continue", "", "Run to a breakpoint or to the end"),
    ("step", "[ENGINE|dma|all] [N]", "Take the schedule's next step, or one of an engine, of the queues, or of each"),
    ("break", "[WHERE]", "Stop at pe:40, matmul, kernel.py:31, 31, s5>=16, or `write PLACE`; alone, list them"),
    ("back", "[N]", "Undo steps"),
    ("delete", "[N]", "Remove a breakpoint, or all"),
    ("where", "", "Show each engine's position and wait"),
    ("list", "ENGINE[:INDEX]", "Show the instructions around one"),
    ("print", "WHAT", "Show a PLACE, `weights`, or operands: `dve`, `dve:12 src0`, `pe dst`"),
    ("save", "WHAT FILE.npy", "Save one of those"),
    ("who", "PLACE", "Say which instruction last wrote it"),
    ("registers", "[ENGINE]", "Show those that are not 0"),
    ("semaphores", "", "Show those that are not 0, and the events"),
    ("quit", "", "Leave"),
    ("queues", "", "Show the transfers in flight"),
    ("core", "N", "Choose the core that the other commands mean"),
    ("resume", "ENGINE", "Let a halted engine go on"),
    ("rank", "[N]", "Choose the rank that the other commands mean; alone, show the collective that each is in"),
    ("help", "", "Show this"),
];

pub fn help() -> String {
    let lines =
        COMMANDS.map(|(name, arguments, meaning)| format!("  {:<26} {meaning}\n", format!("{name} {arguments}")));
    let places = "A PLACE is a variable or tile (y), one element (y[3,5]), or on-chip memory (sbuf.p3+0x40, psum+0x800:f32[128,8]).";
    format!("Commands, which can be cut short:\n{}{places}\n", lines.concat())
}

fn engine(name: &str) -> Answer<Engine> {
    name.parse().map_err(|why| format!("{why}"))
}

fn text(error: impl ToString) -> String {
    error.to_string()
}

pub struct Debugger<'p> {
    run: Replay<'p>,
    rank: usize,
    core: usize,
    /// Those that the run reads, which `save` must not replace.
    pub files: Files,
}

impl<'p> Debugger<'p> {
    pub fn new(run: Replay<'p>, files: Files) -> Self {
        Self { run, rank: 0, core: 0, files }
    }

    /// A flag that ends the command in progress.
    pub fn interruption(&self) -> Arc<AtomicBool> {
        self.run.watcher.interrupted.clone()
    }

    /// The exit status of the first fault or gap that the program has met.
    pub fn failed(&self) -> Option<u8> {
        self.run.failed
    }

    fn view(&self) -> View<'_> {
        self.run.world.machines()[self.rank].view(self.core)
    }

    fn program(&self) -> &'p Program {
        self.run.world.machines()[self.rank].program()
    }

    fn choose(&mut self, rank: usize) {
        self.rank = rank;
        self.core = self.core.min(self.program().cores() - 1);
    }

    fn breakpoint(&self, (rank, breakpoint): &(usize, Breakpoint)) -> String {
        match breakpoint.is_everywhere() || self.run.world.ranks() == 1 {
            true => breakpoint.to_string(),
            false => format!("{breakpoint} on rank {rank}"),
        }
    }

    /// The answer to a line; `None` if it is to quit.
    pub fn obey(&mut self, line: &str) -> Answer<Option<String>> {
        let words =
            shlex::split(&line.replace('\\', "\\\\").replace(" #", ":")).ok_or("a quotation mark is not closed")?;
        let [first, arguments @ ..] = &Vec::from_iter(words.iter().map(String::as_str))[..] else {
            return Ok(Some(String::new()));
        };
        let first = first.to_lowercase();
        if first == "weights" {
            return self.obey("print weights");
        }
        let Some((name, usage, _)) = COMMANDS.into_iter().find(|(name, ..)| name.starts_with(&first)) else {
            let likeness = |name: &str| strsim::jaro_winkler(name, &first);
            let nearest = COMMANDS.iter().map(|it| it.0).max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
            return Err(format!(
                "there is no command `{first}`; did you mean `{}`? `help` lists them",
                nearest.unwrap_or_default()
            ));
        };
        Ok(Some(match (name, arguments) {
            ("quit", []) => return Ok(None),
            ("help", _) => help(),
            ("continue", []) => self.advance(u64::MAX),
            ("step", []) => self.advance(1),
            ("step", [count]) if count.starts_with(|it: char| it.is_ascii_digit()) => {
                self.advance(number(count)?.max(1) as u64)
            }
            ("step", [who]) => self.force(who, 1)?,
            ("step", [who, count]) => self.force(who, number(count)?)?,
            ("back", [] | [_]) => {
                self.run.back(arguments.first().map_or(Ok(1), |count| number(count))? as u64).map_err(text)?;
                self.latest()
            }
            ("break", []) => {
                let all = self.run.watcher.breakpoints.iter().zip(1..);
                show::lines(
                    all.filter_map(|(it, number)| Some(format!("{number}: {}", self.breakpoint(it.as_ref()?)))),
                    "there are no breakpoints",
                )
            }
            ("break", [first, rest @ ..]) => {
                let breakpoint = match first.eq_ignore_ascii_case("write") && !rest.is_empty() {
                    true => Breakpoint::Write(rest.concat(), self.place(&rest.concat(), Moment::Any)?.1),
                    false => Breakpoint::parse(self.program(), self.core, &arguments.concat())?,
                };
                let breakpoint = (self.rank, breakpoint);
                let answer = format!(
                    "breakpoint {}: {}\n",
                    self.run.watcher.breakpoints.len() + 1,
                    self.breakpoint(&breakpoint)
                );
                self.run.watcher.breakpoints.push(Some(breakpoint));
                answer
            }
            ("delete", []) => format!("{} removed\n", self.run.watcher.breakpoints.drain(..).flatten().count()),
            ("delete", [which]) => {
                let removed =
                    self.run.watcher.breakpoints.get_mut(number(which)?.wrapping_sub(1)).and_then(Option::take);
                format!(
                    "removed {}\n",
                    self.breakpoint(&removed.ok_or_else(|| format!("there is no breakpoint {which}"))?)
                )
            }
            ("where", []) => {
                let (program, machine) = (self.program(), &self.run.world.machines()[self.rank]);
                let engines = (0..program.cores()).flat_map(|core| Engine::ALL.map(|engine| (core, engine)));
                let used = engines.filter(|&(core, engine)| program.instruction_count(core, engine) > 0);
                show::lines(
                    used.map(|(core, engine)| {
                        show::rank(&self.run.world, self.rank) + &show::engine(&machine.view(core), engine)
                    }),
                    "the program is empty",
                )
            }
            ("list", [at]) => show::listing(&self.view(), self.site(at)?),
            ("print", [_, ..]) => {
                self.arrays(arguments)?.iter().map(|(spec, bytes)| show::array(spec, bytes)).collect()
            }
            ("save", [what @ .., file]) if !what.is_empty() => {
                let [(spec, bytes)] = self.arrays(what)?.try_into().map_err(|_| "name one operand, as in `dve dst`")?;
                let (answer, tensor) =
                    (format!("saved {spec} as {file}\n"), Tensor::from_bytes(spec, bytes).map_err(text)?);
                self.files.unchanged().map_err(text)?;
                Destination::npy(&mut self.files.clone(), file).and_then(|it| it.save(&[tensor])).map_err(text)?;
                answer
            }
            ("who", [_, ..]) => {
                match self.run.writer(self.rank, self.place(&arguments.concat(), self.now())?.1).map_err(text)? {
                    Some(deed) => format!("last written in {}\n", show::deed(&self.run.world, deed)),
                    None => "nothing has written it\n".into(),
                }
            }
            ("registers", []) => show::registers(&self.view(), Engine::ALL.into_iter()),
            ("registers", [name]) => show::registers(&self.view(), [engine(name)?].into_iter()),
            ("semaphores", []) => show::semaphores(&self.view()),
            ("queues", []) => show::queues(&self.view()),
            ("core", [core]) => {
                let last = self.program().cores() - 1;
                self.core =
                    Some(number(core)?).filter(|&core| core <= last).ok_or(format!("the last core is {last}"))?;
                format!("core {}\n", self.core)
            }
            ("rank", []) => show::lines(self.run.world.machines().iter().map(show::standing), ""),
            ("rank", [rank]) => {
                let last = self.run.world.ranks() - 1;
                self.choose(
                    Some(number(rank)?).filter(|&rank| rank <= last).ok_or(format!("the last rank is {last}"))?,
                );
                format!("rank {}\n", self.rank)
            }
            ("resume", [name]) if self.run.resume((self.rank, self.core), engine(name)?) => {
                show::engine(&self.view(), engine(name)?) + "\n"
            }
            ("resume", [name]) => return Err(format!("{name} has not halted")),
            _ => return Err(format!("usage: {name} {usage}").trim_end().into()),
        }))
    }

    fn latest(&self) -> String {
        self.run
            .watcher
            .last
            .map_or("at the start\n".into(), |deed| format!("after {}\n", show::deed(&self.run.world, deed)))
    }

    fn advance(&mut self, steps: u64) -> String {
        let stop = self.run.advance(steps);
        // What is looked at next is most likely in the rank that has stopped.
        if matches!(stop, Ok(Stop::InstructionBreak(_) | Stop::Halted(_))) {
            self.choose(self.run.world.active());
        }
        self.run.watcher.hit.into_iter().for_each(|(_, rank)| self.choose(rank));
        let (watcher, latest) = (&self.run.watcher, self.latest());
        let hit = watcher.hit.and_then(|(number, _)| Some((number + 1, watcher.breakpoints[number].as_ref()?)));
        let instruction = |site| show::instruction(&self.run.world, self.rank, site);
        match (stop, hit, watcher.brink) {
            (Err(error), ..) => format!("{error}\n"),
            (_, Some((number, _)), Some(site)) => format!("breakpoint {number}, before {}\n", instruction(site)),
            (_, Some((number, breakpoint)), _) => {
                format!("breakpoint {number}, {}, {latest}", self.breakpoint(breakpoint))
            }
            (Ok(Stop::Finished), ..) => format!("the program has finished, after {} steps\n", watcher.steps),
            (Ok(Stop::InstructionBreak(site)), ..) => {
                format!("the program's own breakpoint, before {}\n", instruction(site))
            }
            (Ok(Stop::Halted(_)), ..) => format!("halted {latest}"),
            (Ok(Stop::StrongOrder(_)), ..) => format!("in strong order {latest}"),
            _ => latest,
        }
    }

    fn force(&mut self, who: &str, count: usize) -> Answer {
        let (own, machines) = ((self.rank, self.core), self.run.world.machines());
        let queues = |(rank, core): Focus| (0..machines[rank].program().queues(core).len()).map(Agent::Queue);
        let agents: Vec<_> = match &*who.to_lowercase() {
            "dma" => queues(own).map(|queue| (own, queue)).collect(),
            "all" => {
                let of = |focus| queues(focus).chain(Engine::ALL.map(Agent::Engine)).map(move |agent| (focus, agent));
                let cores = machines.iter().flat_map(|it| (0..it.program().cores()).map(|core| (it.rank(), core)));
                cores.flat_map(of).collect()
            }
            name => vec![(own, Agent::Engine(engine(name)?))],
        };
        let (mut answer, mut round) = (String::new(), Ok::<_, Error>(true));
        for _ in 0..count {
            let mut done = String::new();
            round = agents.iter().try_fold(false, |any, &(focus, agent)| {
                let moved = self.run.force(focus, agent)?;
                done.extend(moved.then(|| self.latest()));
                Ok(any | moved)
            });
            answer = if done.is_empty() { answer } else { done };
            if round != Ok(true) {
                break;
            }
        }
        Ok(match (round, &agents[..]) {
            (Ok(true), _) => answer,
            (Ok(false), &[(_, Agent::Engine(engine))]) => format!("{answer}{}\n", show::engine(&self.view(), engine)),
            // Nothing at all can move, so the schedule carries out a collective, or says why: the end, a halt or a deadlock.
            (Ok(false), _) if who.eq_ignore_ascii_case("all") => answer + &self.advance(1),
            (Ok(false), _) => answer + "none of them can go on\n",
            (Err(error), _) => format!("{answer}{error}\n"),
        })
    }

    /// `ENGINE:INDEX`, or an engine's next instruction, or else its last.
    fn site(&self, text: &str) -> Answer<Site> {
        breakpoint::site(self.program(), self.core, text).unwrap_or_else(|| {
            let (core, engine) = (self.core, engine(text)?);
            let last = Site { core, engine, index: self.program().instruction_count(core, engine).saturating_sub(1) };
            Ok(self.view().position(engine).unwrap_or(last))
        })
    }

    fn now(&self) -> Moment {
        Moment::At(Engine::ALL.map(|engine| self.view().position(engine).map_or(usize::MAX, |site| site.index)))
    }

    fn place(&self, text: &str, moment: Moment) -> Answer<(TensorSpec, Region)> {
        let (name, index) =
            match text.strip_suffix(']').and_then(|it| it.rsplit_once('[')).filter(|_| !text.contains(':')) {
                Some((name, index)) => (name, Some(index.split(',').map(number).collect::<Answer<Vec<_>>>()?)),
                None => (text, None),
            };
        let (program, mut subject) = (self.program(), name.parse::<Subject>()?);
        if !is_name(program, self.core, &subject.what) {
            subject.typed.get_or_insert((Format::F32, vec![1, 1]));
        }
        let (_, spec, mut region) = subject.locate(program, Some(self.core), moment)?;
        let Some(index) = index else { return Ok((spec, region)) };
        if index.len() != spec.shape.len() || index.iter().zip(&spec.shape).any(|(at, length)| at >= length) {
            return Err(format!("`{name}` is a {spec}, and has no element {index:?}"));
        }
        let on_chip = matches!(region.memory, Memory::OnChip { .. });
        if on_chip {
            region.partitions = 1 << (region.partitions.trailing_zeros() as usize + index[0]);
        }
        let axes = index.iter().zip(&spec.shape).skip(on_chip.into());
        let position = axes.fold(0, |position, (at, length)| position * length + at);
        region.run = spec.format.bytes() as u64;
        region.start += position as u64 * region.run;
        Ok((TensorSpec::new(text, spec.format, []), region))
    }

    fn arrays(&self, words: &[&str]) -> Answer<Vec<(TensorSpec, Vec<u8>)>> {
        let (view, is_variable) = (self.view(), is_name(self.program(), self.core, words[0]));
        let read = |(spec, region): (TensorSpec, Region)| {
            let bytes = view.read(&region).ok_or("it lies outside its memory")?;
            // An operand packs two 4-bit values into a byte, where a tensor has one.
            let is_packed = bytes.len() < spec.bytes();
            Ok((spec, if is_packed { bytes.iter().flat_map(|byte| [byte & 0xf, byte >> 4]).collect() } else { bytes }))
        };
        if words[0].eq_ignore_ascii_case("weights") && !is_variable {
            return Ok(vec![show::weights(&view).ok_or("no weights have been loaded")?]);
        }
        if is_variable || engine(words[0].split(':').next().unwrap_or_default()).is_err() {
            return Ok(vec![read(self.place(&words.concat(), self.now())?)?]);
        }
        let (site, mut sources, mut operands) = (self.site(words[0])?, 0.., Vec::new());
        let (accesses, mut results) = (view.operands(site), 0..);
        let has_one_result = accesses.iter().filter(|it| it.usage != Use::Read).count() == 1;
        for access in accesses {
            let name = match access.usage {
                Use::Read => format!("src{}", sources.next().unwrap_or(0)),
                _ if has_one_result => "dst".into(),
                _ => format!("dst{}", results.next().unwrap_or(0)),
            };
            let elements = access.region.bytes() as usize * 8 / access.format.bits() as usize;
            let shape = [access.region.lanes().count(), elements];
            operands.push((TensorSpec::new(name, access.format, shape), access.region));
        }
        let names = Vec::from_iter(operands.iter().map(|(spec, _)| spec.name.clone())).join(", ");
        operands.retain(|(spec, _)| words.get(1).is_none_or(|wanted| spec.name.starts_with(&wanted.to_lowercase())));
        match operands.is_empty() {
            true if names.is_empty() => Err(format!("{site} has no operand of its own in memory")),
            true => Err(format!("the operands of {site} are {names}")),
            false => operands.into_iter().map(read).collect(),
        }
    }
}
