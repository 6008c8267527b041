//! Fits the costs to device traces.
//!
//! Two kinds of error count. One is that of each single step, given the traced times of all before it, which ties a
//! cost to the instructions that show it. The other is that of each whole program. Both count by their size and not by
//! its square, so that a few stalls do not decide a figure. A weak pull toward the figure that one would take without
//! traces settles whatever the traces leave open.

use std::fmt::{self, Display, Formatter};

use super::costs::{Costs, Figure, NAMES, Row, TABLE};
use super::measure::Traced;
use super::ntff::Trace;
use super::plan::Plan;
use crate::{Analysis, Error};

/// Below these errors, of a step in ns and of a whole program as a share, it is their squares that count.
const STEP_NOISE: f64 = 2.0;
const WHOLE_NOISE: f64 = 0.02;
/// What the error of a program's time weighs, against the same time in errors of its steps.
const WHOLE_WEIGHT: f64 = 1.5;
const PULL: f64 = 1e-4;
const ROUNDS: usize = 16;
/// A round that gains less than this share of the loss is the last.
const SETTLED: f64 = 2e-3;
/// The share of a figure by which it is moved to find its effect.
const NUDGE: f64 = 0.02;

struct Sample<'p> {
    group: String,
    name: String,
    plan: Plan<'p>,
    traced: Traced,
}

/// Programs with their device traces, to which the profiler's costs can be fitted.
#[derive(Default)]
pub struct Calibration<'p> {
    samples: Vec<Sample<'p>>,
}

/// A figure that is fitted.
#[derive(Clone, Copy)]
struct Unknown {
    row: usize,
    chip: usize,
    guess: f64,
    /// The size that its changes are measured by.
    scale: f64,
}

/// The outcome of [`Calibration::fit`]. It displays as the figures, and the errors of each program and of all.
pub struct Fit {
    figures: Vec<(Unknown, f64)>,
    errors: Vec<Errors>,
}

/// A program's errors as shares: with the built-in costs, with the fitted ones, and perhaps with its group left out.
struct Errors {
    name: String,
    measured: f64,
    shares: Vec<f64>,
}

impl Sample<'_> {
    fn costs(&self, table: &[Row]) -> Costs {
        Costs::new(table, self.plan.program.generation())
    }

    fn error(&self, costs: &Costs) -> f64 {
        self.plan.at_costs(costs).estimate() / self.traced.timeline.length - 1.0
    }

    /// Those of the steps and then that of the whole, in ns.
    fn errors(&self, costs: &Costs) -> Vec<f64> {
        let mut errors = self.traced.errors(&self.plan, costs);
        errors.push(self.error(costs) * self.traced.timeline.length);
        errors
    }

    /// For each of those errors, its part of the loss, and the weight of a square that has the same slope.
    fn weigh<'a>(&self, errors: &'a [f64]) -> impl Iterator<Item = (f64, f64)> + use<'a> {
        let length = self.traced.timeline.length;
        errors.iter().enumerate().map(move |(position, error)| {
            let is_whole = position + 1 == errors.len();
            let (noise, weight) = if is_whole { (WHOLE_NOISE * length, WHOLE_WEIGHT) } else { (STEP_NOISE, 1.0) };
            let size = error.hypot(noise);
            (weight * (size - noise) / length, weight / (size * length))
        })
    }
}

impl<'p> Calibration<'p> {
    /// Adds a program and the contents of its trace. Programs of one `group`, such as those of one author, are left
    /// out of the fit together.
    pub fn add(&mut self, group: &str, name: &str, analysis: &mut Analysis<'p>, trace: &[u8]) -> Result<(), Error> {
        let plan = Plan::record(analysis)?;
        let trace = Trace::read(trace, plan.program)?;
        let traced = Traced::new(&plan, &trace);
        if traced.timeline.length <= 0.0 {
            return Err(Error::Trace("the trace takes no time".into()));
        }
        self.samples.push(Sample { group: group.into(), name: name.into(), plan, traced });
        Ok(())
    }

    /// Fits the costs to all the traces, and with `leave_out` again without each group in turn.
    pub fn fit(&self, leave_out: bool) -> Fit {
        let (unknowns, built_in): (Vec<_>, Vec<_>) = unknowns().unzip();
        let solve = |without: Option<&str>, start: &[f64]| {
            let samples = Vec::from_iter(self.samples.iter().filter(|it| Some(&*it.group) != without));
            Problem { unknowns: &unknowns, samples }.solve(start.to_vec())
        };
        // The built-in values know the traces that are left out, so those fits start from the guesses. A cost of nothing
        // often has no slope, and starts halfway.
        let afresh = Vec::from_iter(unknowns.iter().map(|it| if it.guess > 0.0 { it.guess } else { it.scale / 2.0 }));
        let (fitted, mut folds) = (solve(None, &built_in), std::collections::HashMap::new());
        let errors = self.samples.iter().map(|sample| {
            let fold =
                leave_out.then(|| &*folds.entry(&sample.group).or_insert_with(|| solve(Some(&sample.group), &afresh)));
            let tables = [&built_in, &fitted].into_iter().chain(fold).map(|values| table(&unknowns, values));
            let shares = tables.map(|table| sample.error(&sample.costs(&table))).collect();
            Errors {
                name: format!("{}/{}", sample.group, sample.name),
                measured: sample.traced.timeline.length,
                shares,
            }
        });
        Fit { errors: errors.collect(), figures: unknowns.into_iter().zip(fitted).collect() }
    }
}

/// With their built-in values.
fn unknowns() -> impl Iterator<Item = (Unknown, f64)> {
    let figures =
        TABLE.iter().enumerate().flat_map(|(row, own)| (0..own.len()).map(move |chip| (row, chip, own[chip])));
    figures.filter_map(|(row, chip, figure)| match figure {
        Figure::Fitted(value, guess) => Some((Unknown { row, chip, guess, scale: value.max(guess).max(1.0) }, value)),
        _ => None,
    })
}

fn table(unknowns: &[Unknown], values: &[f64]) -> Vec<Row> {
    let mut table = TABLE.to_vec();
    unknowns.iter().zip(values).for_each(|(it, &value)| table[it.row][it.chip] = Figure::Measured(value));
    table
}

struct Problem<'a> {
    unknowns: &'a [Unknown],
    samples: Vec<&'a Sample<'a>>,
}

impl Problem<'_> {
    /// Gauss-Newton steps on reweighted squares, each shortened until it lowers the loss.
    fn solve(&self, mut values: Vec<f64>) -> Vec<f64> {
        let mut loss = self.loss(&values);
        for _ in 0..ROUNDS {
            let (step, shown) = self.step(&values);
            for ((value, unknown), _) in values.iter_mut().zip(self.unknowns).zip(shown).filter(|(_, shown)| !shown) {
                *value = unknown.guess;
                loss = f64::INFINITY;
            }
            let moved = |share: f64| {
                let moved = values.iter().zip(&step).map(|(value, step)| (value + share * step).max(0.0));
                let moved = Vec::from_iter(moved);
                (self.loss(&moved), moved)
            };
            let best = [3.0, 1.0, 0.3, 0.0].map(moved).into_iter().min_by(|one, other| one.0.total_cmp(&other.0));
            let before = loss;
            (loss, values) = best.filter(|it| it.0 < loss).unwrap_or((loss, values));
            if loss >= before * (1.0 - SETTLED) {
                break;
            }
        }
        values
    }

    fn loss(&self, values: &[f64]) -> f64 {
        let table = table(self.unknowns, values);
        let of = |sample: &&Sample| sample.weigh(&sample.errors(&sample.costs(&table))).map(|it| it.0).sum::<f64>();
        let pulls = self.unknowns.iter().zip(values).map(|(it, value)| ((value - it.guess) / it.scale).powi(2));
        self.samples.iter().map(of).sum::<f64>() + PULL / 2.0 * pulls.sum::<f64>()
    }

    /// The change of each value, and whether any trace shows it at all.
    fn step(&self, values: &[f64]) -> (Vec<f64>, Vec<bool>) {
        let count = values.len();
        let (mut equations, mut shown) = (vec![vec![0.0; count + 1]; count], vec![false; count]);
        for sample in &self.samples {
            let errors = sample.errors(&sample.costs(&table(self.unknowns, values)));
            let weights = Vec::from_iter(sample.weigh(&errors).map(|it| it.1));
            let slopes = self.slopes(sample, values, &errors);
            let dot =
                |one: &[f64], other: &[f64]| (0..errors.len()).map(|i| weights[i] * one[i] * other[i]).sum::<f64>();
            for (row, own) in &slopes {
                slopes.iter().for_each(|(column, other)| equations[*row][*column] += dot(own, other));
                equations[*row][count] -= dot(own, &errors);
                shown[*row] = true;
            }
        }
        for (row, unknown) in self.unknowns.iter().enumerate() {
            equations[row][row] += PULL;
            equations[row][count] -= f64::from(shown[row]) * PULL * (values[row] - unknown.guess) / unknown.scale;
        }
        (eliminate(equations).zip(self.unknowns).map(|(step, unknown)| step * unknown.scale).collect(), shown)
    }

    /// For each unknown that has an effect on a sample, the change of its errors over the unknown's scale.
    fn slopes(&self, sample: &Sample, values: &[f64], errors: &[f64]) -> Vec<(usize, Vec<f64>)> {
        let costs = sample.costs(&table(self.unknowns, values));
        let prices = sample.plan.at_costs(&costs).prices;
        let slope = |position: usize| {
            let mut nudged = values.to_vec();
            nudged[position] += NUDGE * self.unknowns[position].scale;
            let costs = sample.costs(&table(self.unknowns, &nudged));
            if sample.plan.at_costs(&costs).prices == prices {
                return None;
            }
            let slope = Vec::from_iter(sample.errors(&costs).iter().zip(errors).map(|(new, old)| (new - old) / NUDGE));
            slope.iter().any(|it| it.abs() > 1e-3).then_some((position, slope))
        };
        (0..values.len()).filter_map(slope).collect()
    }
}

/// Solves positive definite equations, each of which ends with its right side.
fn eliminate(mut equations: Vec<Vec<f64>>) -> impl Iterator<Item = f64> {
    let count = equations.len();
    for pivot in 0..count {
        let own = equations[pivot].clone();
        for (_, equation) in equations.iter_mut().enumerate().filter(|(row, _)| *row != pivot) {
            let factor = equation[pivot] / own[pivot];
            equation.iter_mut().zip(&own).for_each(|(term, own)| *term -= factor * own);
        }
    }
    equations.into_iter().enumerate().map(move |(row, equation)| equation[count] / equation[row])
}

impl Fit {
    /// The fitted value of a cost of `costs.rs`, for Trainium2.
    pub fn cost(&self, name: &str) -> Option<f64> {
        self.figures.iter().find(|(it, _)| (NAMES[it.row], it.chip) == (name, 1)).map(|&(_, value)| value)
    }
}

impl Display for Fit {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "{:<32} {:>10} {:>10}", "cost", "built in", "fitted")?;
        for ((unknown, fitted), (_, built_in)) in self.figures.iter().zip(unknowns()) {
            writeln!(f, "{:<27} trn{} {built_in:>10.2} {fitted:>10.2}", NAMES[unknown.row], unknown.chip + 1)?;
        }
        writeln!(f)?;
        let Some(columns) = self.errors.first().map(|it| it.shares.len()) else { return Ok(()) };
        let mut row = |name: &str, measured: String, cell: &dyn Fn(usize) -> String| {
            let cells = String::from_iter((0..columns).map(|column| format!(" {:>9}", cell(column))));
            writeln!(f, "{:<56} {measured:>12}{cells}", hadal_files::one_line(name))
        };
        row("error", "measured, µs".into(), &|column| ["built in", "fitted", "left out"][column].into())?;
        for Errors { name, measured, shares } in &self.errors {
            row(name, format!("{:.1}", measured / 1e3), &|column| format!("{:+.1}%", 100.0 * shares[column]))?;
        }
        for (name, rank) in [("median", 0.5), ("nine in ten", 0.9), ("worst", 1.0)] {
            row(name, String::new(), &|column| {
                let mut sizes = Vec::from_iter(self.errors.iter().map(|it| it.shares[column].abs()));
                sizes.sort_by(f64::total_cmp);
                format!("{:.1}%", 100.0 * sizes[(rank * (sizes.len() - 1) as f64).ceil() as usize])
            })?;
        }
        Ok(())
    }
}
