//! Runs each assembly file against its own expectations, under several schedules.

use std::num::NonZeroUsize;
use std::path::Path;

use hadal_asm::{Loaded, Stop};
use hadal_machine::{ErrorKind, Machine, Options, Program, Schedule, World};

use crate::{assembled, files, world};

fn run(loaded: &Loaded, program: &Program, options: &Options) -> Result<(), String> {
    match (world(loaded, program, options).and_then(World::run), &loaded.stop) {
        (Ok(ranks), None) => (ranks.iter().flat_map(|outputs| loaded.expectations.iter().map(move |it| (outputs, it))))
            .try_for_each(|(outputs, expectation)| expectation.check(outputs[expectation.output].as_bytes()))
            .map_err(|mismatch| mismatch.to_string()),
        (Err(error), None) => Err(error.to_string()),
        (ended, Some(stop)) => {
            let kind = |kind| if kind == ErrorKind::Gap { Stop::Gap } else { Stop::Fault };
            let ended = ended.err().map(|error| (kind(error.kind()), error.to_string()));
            stop.check(ended.as_ref().map(|(kind, message)| (*kind, &**message))).map_err(|it| it.to_string())
        }
    }
}

fn check(path: &Path) -> Result<(), String> {
    let loaded = hadal_asm::open(path).map_err(|error| error.to_string())?;
    if loaded.expectations.is_empty() && loaded.stop.is_none() {
        // What a sum over all ranks gives depends on their number. `World`'s example checks this one.
        return if path.ends_with("examples/all_reduce.hasm") { Ok(()) } else { Err("it expects nothing".into()) };
    }
    let (program, mut options) = (Program::new(loaded.neff.clone()).unwrap(), hadal_loader::options(&loaded.settings));
    if loaded.settings.lazy.is_some() {
        return run(&loaded, &program, &options);
    }
    [Schedule::Eager, Schedule::Lazy, Schedule::Seeded(1), Schedule::Seeded(2)].into_iter().try_for_each(|schedule| {
        options.schedule = schedule;
        run(&loaded, &program, &options).map_err(|why| format!("under {schedule}: {why}"))
    })
}

fn check_folder(folder: &str) {
    let failure = |path: &std::path::PathBuf| check(path).err().map(|why| format!("{}: {why}", path.display()));
    let failures = Vec::from_iter(files(folder).iter().filter_map(failure));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

macro_rules! folders {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            check_folder(concat!("crates/machine/tests/programs/", stringify!($name)));
        }
    )*};
}

folders!(activation collective control dma pe vector);

#[test]
fn examples() {
    check_folder("examples");
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let program = assembled(
        ".target trn2
         .input x bf16[128, 512]
         .output y f32[2, 128, 512]
         .repeat core < 2
         .core core
         .engine sp
             dma dst=sbuf[1024,128:{PARTITION}] src=x[1024,128] semaphore=s16
             dma dst=y+{core * 128*2048}[2048,128] src=sbuf+0x800[2048,128:{PARTITION}] semaphore=s17 wait=s6>=1
         .engine pe
         .repeat i < 6
             ldweights src=sbuf+{256*i + 2*core}[128] dtype=bf16 wait=s16>=16
             matmul dst=psum[512] src=sbuf[512] dtype=bf16 first={i == 0} update=s5+1
         .end
         .engine dve
             tensor_scalar dst=sbuf+0x800[512] src=psum[512] op0=multiply imm0=0.1 wait=s5>=6 update=s6+1
         .end",
    );
    let [one, others @ ..] = [1, 2, 7].map(|threads| {
        let (mut options, input) = (Options::default(), hadal_machine::Tensor::random(program.inputs()[0].clone(), 1));
        options.threads = NonZeroUsize::new(threads);
        let mut machine = Machine::new(&program, vec![input.unwrap()], &options).unwrap();
        while machine.advance(None).unwrap() != hadal_machine::Stop::Finished {}
        assert_eq!(machine.threads(), if threads > 1 { threads } else { 0 });
        machine.into_outputs().remove(0).into_bytes()
    });
    assert!(one.iter().any(|&byte| byte != 0));
    assert!(others.iter().all(|other| *other == one));
}
