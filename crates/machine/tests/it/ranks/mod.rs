//! Runs of several ranks.

mod operations;
mod refusals;
mod verdicts;

use hadal_machine::{Error, Link, Options, Program, Tensor, World};
use hadal_transport::Threads;

type Ranks<'p> = Vec<(&'p Program, Vec<Tensor>)>;

/// By rank and by output.
type Outputs = Vec<Vec<Vec<u8>>>;

fn bytes(outputs: Vec<Vec<Tensor>>) -> Outputs {
    outputs.iter().map(|rank| rank.iter().map(|tensor| tensor.as_bytes().to_vec()).collect()).collect()
}

fn together(ranks: Ranks, options: &Options) -> Result<Outputs, Error> {
    World::new(ranks, options)?.run().map(bytes)
}

/// Each rank in a world and a thread of its own. All must come to the same verdict.
fn apart(ranks: Ranks, options: &Options) -> Result<Outputs, Error> {
    let ends = std::thread::scope(|scope| {
        let start = |(transport, (program, inputs))| {
            scope.spawn(move || World::join(program, inputs, &Link::new(transport), options)?.run().map(bytes))
        };
        let threads = Vec::from_iter(Threads::connect(ranks.len()).into_iter().zip(ranks).map(start));
        Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()))
    });
    assert!(ends.iter().all(|end| end.as_ref().err() == ends[0].as_ref().err()), "{ends:?}");
    Ok(ends.into_iter().collect::<Result<Vec<_>, _>>()?.concat())
}

/// Programs without inputs that fail, in the same way in one process and in several.
fn failure(programs: &[&Program]) -> Error {
    let ranks = || programs.iter().map(|&program| (program, Vec::new())).collect();
    let error = together(ranks(), &Options::default()).unwrap_err();
    assert_eq!(apart(ranks(), &Options::default()).unwrap_err(), error);
    error
}
