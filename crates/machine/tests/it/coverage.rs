//! Keeps the table of `docs/coverage.md` true. `HADAL_BLESS=1` rewrites it.

use std::collections::HashSet;
use std::fmt::Write;

use hadal_isa::{Form, Membership, Timing};
use hadal_machine::{Engine, ErrorKind, Generation, Machine, Program, Stop};

use crate::{assembled, root, test_programs, world};

const HEAD: &str =
    "| Opcode | Mnemonic | Generations | Engines | Rests on | What it does |\n|---|---|---|---|---|---|\n";

/// The rows that some test program executes.
fn tested() -> HashSet<*const Form> {
    let mut forms = HashSet::new();
    for loaded in test_programs() {
        let program = Program::new(loaded.neff.clone()).unwrap();
        let mut world = world(loaded, &program, &hadal_loader::options(&loaded.settings)).unwrap();
        while world.advance(&mut []).is_ok_and(|stop| stop != Stop::Finished) {}
        let executed = world.machines().iter().flat_map(Machine::executed);
        let executed = executed.filter_map(|site| program.instruction(site)?.op.form());
        forms.extend(executed.map(std::ptr::from_ref));
    }
    forms
}

fn places(form: &'static Form) -> impl Iterator<Item = (Generation, Engine, Membership)> {
    let pairs = Generation::ALL.into_iter().flat_map(|generation| Engine::ALL.map(|engine| (generation, engine)));
    pairs.map(|(it, engine)| (it, engine, form.membership(it, engine))).filter(|it| it.2 != Membership::Absent)
}

fn is_named_gap(form: &'static Form) -> bool {
    let (generation, engine, _) = places(form).next().unwrap();
    let operands = match form.mnemonic() {
        "cptc_decode" => format!("{}19", "00".repeat(45)),
        "extended" => format!("{}01", "00".repeat(10)),
        _ => String::new(),
    };
    let bytes = format!("{:0<128}", format!("{:02x}10{operands}", form.opcode()));
    let program = assembled(&format!(".target {generation}\n.engine {engine}\nraw bytes={bytes}"));
    program.refusals().next().is_some_and(|error| error.kind() == ErrorKind::Gap)
}

fn row(form: &'static Form) -> String {
    let versions =
        Vec::from_iter(Generation::ALL.into_iter().filter(|&it| form.exists_on(it)).map(Generation::version));
    let generations = if versions.len() == 5 { "all".into() } else { versions.join(" ") };
    let is_listed = |&engine: &Engine| places(form).any(|place| (place.1, place.2) == (engine, Membership::Listed));
    let engines = match &Vec::from_iter(Engine::ALL.into_iter().filter(is_listed).map(Engine::name))[..] {
        [] if form.is_pseudo() => "pseudo".into(),
        [] => "not public".into(),
        [_, _, _, _, _] => "all".into(),
        some => some.join(" "),
    };
    let (opcode, mnemonic, basis, summary) = (form.opcode(), form.mnemonic(), form.basis(), form.summary());
    format!("| {opcode:#04x} | `{mnemonic}` | {generations} | {engines} | {basis} | {summary} |")
}

#[test]
fn every_instruction_is_tested_or_a_named_gap() {
    let tested = tested();
    let (runs, gaps): (Vec<_>, Vec<_>) = Form::all().iter().partition(|&form| tested.contains(&(form as *const _)));
    let untested = Vec::from_iter(gaps.iter().filter(|form| !is_named_gap(form)).map(|form| form.mnemonic()));
    assert!(untested.is_empty(), "no test program executes {untested:?}");
    let is_misfiled = |form: &&Form| tested.contains(&(*form as *const _)) == (form.timing() == Timing::Unmodelled);
    let misfiled = Vec::from_iter(Form::all().iter().filter(is_misfiled).map(Form::mnemonic));
    assert!(misfiled.is_empty(), "the table is wrong about whether {misfiled:?} run");

    let path = root().join("docs/coverage.md");
    let page = std::fs::read_to_string(&path).unwrap();
    let mut fresh = page.split("\n## Instructions that run").next().unwrap().to_owned();
    for (title, forms) in [("Instructions that run", runs), ("Named gaps", gaps)] {
        write!(fresh, "\n## {title}\n\n{HEAD}").unwrap();
        forms.into_iter().for_each(|form| writeln!(fresh, "{}", row(form)).unwrap());
    }
    if std::env::var_os("HADAL_BLESS").is_some() {
        return std::fs::write(path, fresh).unwrap();
    }
    assert!(page == fresh, "docs/coverage.md is out of date; run this test with HADAL_BLESS=1");
}
