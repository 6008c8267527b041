//! Runs a program many times on random inputs, and prints the seconds that the fastest call took.
//!
//! `cargo run --release --example repeat -- PROGRAM`

use std::time::{Duration, Instant};

use hadal_machine::{Options, Tensor};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let program = hadal_loader::load(std::env::args().nth(1).ok_or("usage: repeat PROGRAM")?)?;
    let inputs = program.inputs().iter().map(|spec| Tensor::random(spec.clone(), 0));
    let (mut inputs, mut fastest) = (inputs.collect::<Result<Vec<_>, _>>()?, Duration::MAX);
    for _ in 0..1000 {
        let start = Instant::now();
        program.run(inputs.iter_mut().map(Tensor::share).collect(), &Options::default())?;
        fastest = fastest.min(start.elapsed());
    }
    println!("{}", fastest.as_secs_f64());
    Ok(())
}
