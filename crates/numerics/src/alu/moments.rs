//! The mean and the squared deviations of each lane's values.

use crate::{LANES, Row, Simd, canonical};

/// Running sums in fp64, taken about the first value so that they do not cancel.
#[derive(Clone, Debug, Default)]
pub struct Moments {
    origin: Option<Row>,
    count: [f64; LANES],
    sum: [f64; LANES],
    squares: [f64; LANES],
}

impl Moments {
    /// Takes more fp32 values into account.
    pub fn add<'a>(&mut self, simd: Simd, rows: impl Iterator<Item = &'a Row>) {
        simd.run(
            #[inline(always)]
            || {
                for row in rows {
                    let origin = *self.origin.get_or_insert(*row);
                    for lane in 0..LANES {
                        let deviation = f64::from(row.floats()[lane]) - f64::from(origin.floats()[lane]);
                        self.count[lane] += 1.0;
                        self.sum[lane] += deviation;
                        self.squares[lane] += deviation * deviation;
                    }
                }
            },
        );
    }

    /// Takes a group into account, given its count, its mean and its sum of squared deviations.
    pub fn merge(&mut self, group: &[Row; 3]) {
        let origin = *self.origin.get_or_insert(group[1]);
        for lane in 0..LANES {
            let [count, mean, squares] = group.each_ref().map(|row| f64::from(row.floats()[lane]));
            let deviation = mean - f64::from(origin.floats()[lane]);
            self.count[lane] += count;
            self.sum[lane] += count * deviation;
            self.squares[lane] += squares + count * deviation * deviation;
        }
    }

    /// The mean; zero if nothing was added.
    pub fn mean(&self) -> Row {
        self.result(|lane, origin| origin + self.sum[lane] / self.count[lane])
    }

    /// The sum of squared deviations from the mean; zero if nothing was added.
    pub fn squared_deviations(&self) -> Row {
        self.result(|lane, _| self.centred_squares(lane))
    }

    /// The variance of the population; zero if nothing was added.
    pub fn variance(&self) -> Row {
        self.result(|lane, _| self.centred_squares(lane) / self.count[lane])
    }

    fn centred_squares(&self, lane: usize) -> f64 {
        (self.squares[lane] - self.sum[lane] * self.sum[lane] / self.count[lane]).clamp(0.0, f64::INFINITY)
    }

    fn result(&self, value: impl Fn(usize, f64) -> f64) -> Row {
        let Some(origin) = &self.origin else { return Row::ZERO };
        Row::from_fn(|lane| canonical(value(lane, origin.floats()[lane].into()) as f32))
    }
}
