//! Tests the race checker. It takes each wait out of a program in turn. Whenever that makes any of several schedules
//! change an output, it demands a finding, and follows the advice to see whether that restores the output.
//!
//! `cargo run --release --example mutate -- PROGRAM...`

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use hadal_analysis::{Analysis, Finding, Kind, MissingWait, Remedy, Threshold};
use hadal_isa::{Instruction, Op, WaitMode};
use hadal_machine::{Engine, Options, Program, Schedule, Site, Tensor};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// How many remedies are applied one after another, and how many programs are tried for one missing wait.
const MOST_STEPS: usize = 16;
const MOST_TRIES: usize = 64;

#[derive(Debug, Default)]
struct Counts {
    waits: usize,
    /// Without the wait, a schedule has given other outputs.
    needed: usize,
    /// Of those, the ones that give exactly one finding.
    single: usize,
    /// The first remedy of each finding has led to a clean report and the right outputs.
    restored_first: usize,
    /// Some choice among the remedies has.
    restored: usize,
    /// The others whose advice is no plain wait, but a count for each round of a loop, an update or a barrier.
    in_words: usize,
    /// Needed waits whose absence gives no race.
    missed: Vec<Site>,
    /// Remedies that state no condition have led to a clean report and wrong outputs.
    misled: Vec<Site>,
}

impl std::fmt::Display for Counts {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { waits, needed, single, restored_first, restored, in_words, missed, misled } = self;
        write!(f, "{waits} waits, {needed} change an output, {} missed, {single} give one finding; ", missed.len())?;
        write!(
            f,
            "advice restores {restored}, the first remedy {restored_first}, is in words for {in_words}, and misleads on {}",
            misled.len()
        )
    }
}

/// The instruction without its first wait, and without its second, where it has those.
fn mutants(instruction: Instruction) -> impl Iterator<Item = Instruction> {
    let (mut first, mut second) = (instruction, instruction);
    first.events.wait_mode = WaitMode::NONE;
    if let Op::EventSemaphore(op) = &mut second.op {
        op.wait2.mode = WaitMode::NONE;
    }
    [first, second].into_iter().filter(move |mutant| *mutant != instruction)
}

/// The program with an instruction replaced by some others.
fn edited(program: &Program, site: Site, instructions: &[Instruction]) -> Result<Program> {
    let (mut neff, at) = (program.neff().clone(), site.index * Instruction::SIZE);
    let stream = &mut neff.cores[site.core].streams[site.engine as usize];
    let mut bytes = stream.instructions.to_vec();
    bytes.splice(at..at + Instruction::SIZE, instructions.iter().flat_map(Instruction::encode));
    stream.instructions = bytes.into();
    Ok(Program::new(neff)?)
}

/// The program with a remedy's waits, if each of them is one that can be added as it stands.
fn remedied(program: &Program, remedy: &Remedy, nop: Instruction) -> Result<Option<Program>> {
    let (mut waits, mut latest) = (Vec::from_iter(&remedy.waits), None);
    // An inserted instruction moves those after it.
    waits.sort_by_key(|missing| std::cmp::Reverse(missing.waiter.site));
    for MissingWait { waiter, wait, needs_nop, round, .. } in waits {
        let (Some(Threshold { semaphore, count }), None) = (wait, round) else { return Ok(None) };
        let program = latest.as_ref().unwrap_or(program);
        let own = program.instruction(waiter.site).ok_or("the advice names no instruction")?;
        let mut instructions = if *needs_nop { vec![nop, own] } else { vec![own] };
        let events = &mut instructions[0].events;
        (events.wait_mode, events.wait_index, events.value) = (WaitMode::GE, *semaphore, (*count).try_into()?);
        latest = Some(edited(program, waiter.site, &instructions)?);
    }
    Ok(latest)
}

struct Trial {
    inputs: Vec<Tensor>,
    options: Options,
    right: Vec<Vec<u8>>,
    nop: Instruction,
    tries: usize,
    was_misled: bool,
}

impl Trial {
    fn inputs(&mut self) -> Vec<Tensor> {
        self.inputs.iter_mut().map(Tensor::share).collect()
    }

    fn outputs(&mut self, program: &Program, schedule: Schedule) -> Option<Vec<Vec<u8>>> {
        let mut options = self.options.clone();
        options.schedule = schedule;
        Some(program.run(self.inputs(), &options).ok()?.iter().map(|output| output.as_bytes().to_vec()).collect())
    }

    fn goes_wrong(&mut self, program: &Program) -> bool {
        let mut schedules = [Schedule::Eager, Schedule::Lazy].into_iter().chain((1..=6).map(Schedule::Seeded));
        schedules.any(|schedule| self.outputs(program, schedule).is_some_and(|outputs| outputs != self.right))
    }

    fn findings(&mut self, program: &Program) -> Result<Vec<Finding>> {
        Ok(Analysis::new(program, self.inputs()).options(&self.options).arbitrary_inputs(true).check()?.findings)
    }

    /// Tries the remedies of the first finding in their order, and so on for what is left. If that has restored the
    /// outputs, returns whether it took only first remedies.
    fn follow(
        &mut self,
        program: &Program,
        findings: &[Finding],
        steps: usize,
        is_certain: bool,
    ) -> Result<Option<bool>> {
        let Some(finding) = findings.first() else {
            let is_wrong = self.goes_wrong(program);
            self.was_misled |= is_wrong && is_certain;
            return Ok((!is_wrong).then_some(true));
        };
        for (rank, remedy) in finding.remedies.iter().enumerate().filter(|_| steps < MOST_STEPS) {
            let Some(next) = remedied(program, remedy, self.nop)?.filter(|_| self.tries < MOST_TRIES) else { continue };
            self.tries += 1;
            let left = self.findings(&next)?;
            if let Some(only_first) = self.follow(&next, &left, steps + 1, is_certain && remedy.condition.is_none())? {
                return Ok(Some(only_first && rank == 0));
            }
        }
        Ok(None)
    }
}

fn mutate(path: &Path, counts: &mut Counts) -> Result<()> {
    let loaded = hadal_asm::open(path)?;
    let (options, program) = (hadal_loader::options(&loaded.settings), Program::new(loaded.neff)?);
    let inputs = program.inputs().iter().cloned().zip(loaded.inputs).map(|(spec, own)| match own {
        Some(Ok(bytes)) => Tensor::from_bytes(spec, bytes),
        _ => Tensor::random(spec, 0),
    });
    let nop = Program::new(hadal_asm::assemble(".target trn2\n.engine sp\nnop", "nop.hasm")?.neff)?;
    let nop = nop.instruction(Site { core: 0, engine: Engine::Sp, index: 0 }).ok_or("there is no nop")?;
    let inputs = inputs.collect::<std::result::Result<_, _>>()?;
    let mut trial = Trial { inputs, options, right: Vec::new(), nop, tries: 0, was_misled: false };
    trial.right = trial.outputs(&program, Schedule::Eager).ok_or("the program itself fails")?;

    for (core, engine) in (0..program.cores()).flat_map(|core| Engine::ALL.map(|engine| (core, engine))) {
        for site in (0..program.instruction_count(core, engine)).map(|index| Site { core, engine, index }) {
            for instruction in program.instruction(site).into_iter().flat_map(mutants) {
                let mutant = edited(&program, site, &[instruction])?;
                counts.waits += 1;
                if !trial.goes_wrong(&mutant) {
                    continue;
                }
                (trial.tries, trial.was_misled) = (0, false);
                let findings = trial.findings(&mutant)?;
                let restored = trial.follow(&mutant, &findings, 0, true)?;
                counts.needed += 1;
                counts.single += usize::from(findings.len() == 1);
                counts.restored += usize::from(restored.is_some());
                let mut waits = findings.iter().flat_map(|it| &it.remedies).flat_map(|it| &it.waits);
                let is_in_words = waits.any(|it| it.wait.is_none() || it.round.is_some());
                counts.in_words += usize::from(restored.is_none() && is_in_words);
                counts.restored_first += usize::from(restored == Some(true));
                counts.missed.extend((!findings.iter().any(|it| it.kind == Kind::Race)).then_some(site));
                counts.misled.extend(trial.was_misled.then_some(site));
            }
        }
    }
    Ok(())
}

fn main() -> Result<ExitCode> {
    let mut counts = Counts::default();
    for path in std::env::args().skip(1) {
        let (missed, misled) = (counts.missed.len(), counts.misled.len());
        mutate(path.as_ref(), &mut counts)?;
        counts.missed[missed..].iter().for_each(|site| println!("{path}: missed {site}"));
        counts.misled[misled..].iter().for_each(|site| println!("{path}: misled on {site}"));
        println!("up to {path}: {counts}");
    }
    Ok(if counts.missed.is_empty() && counts.misled.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[test]
fn each_needed_wait_of_an_example_is_found_and_restored() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples")).unwrap() {
        let (path, mut counts) = (entry.unwrap().path(), Counts::default());
        if path.is_file() {
            mutate(&path, &mut counts).unwrap();
            assert!(counts.needed > 0 && counts.missed.is_empty() && counts.misled.is_empty(), "{path:?}: {counts:?}");
            assert_eq!(counts.restored + counts.in_words, counts.needed, "{path:?}: {counts:?}");
        }
    }
}
