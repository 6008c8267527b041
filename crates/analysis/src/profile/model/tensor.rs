//! PE in time: loads hide behind streams, and a throttle halves the rate until the array is kept busy.

use std::ops::Range;

use super::costs::Costs;

pub(super) struct Tensor<'c> {
    costs: &'c Costs,
    load_end: f64,
    stream: Range<f64>,
    is_throttled: bool,
    /// When the present window ends, and how much of it has been spent streaming.
    window_end: f64,
    streamed: f64,
    /// The stretches at the full rate. The last may be open.
    pub unthrottled: Vec<Range<f64>>,
}

impl<'c> Tensor<'c> {
    /// `phase` is where in its window the throttle is at the start, from 0 to 1.
    pub fn new(costs: &'c Costs, phase: f64) -> Self {
        let (window, is_throttled) = (costs.throttle_window.0, costs.throttle_window.0 > 0.0);
        let window_end = if is_throttled { window * (1.0 - phase) } else { f64::INFINITY };
        let unthrottled = Vec::from_iter((!is_throttled).then_some(0.0..f64::INFINITY));
        Self { costs, load_end: 0.0, stream: 0.0..0.0, is_throttled, window_end, streamed: 0.0, unthrottled }
    }

    fn cycle(&self) -> f64 {
        (if self.is_throttled { 2.0 } else { 1.0 }) / self.costs.pe_clock.0
    }

    /// Closes the windows that end by `time`.
    pub fn advance(&mut self, time: f64) {
        let Costs { throttle_window: window, throttle_lift: lift, throttle_return: drop, .. } = self.costs;
        while self.window_end <= time {
            let share = std::mem::take(&mut self.streamed) / window.0;
            match (self.is_throttled, self.unthrottled.last_mut()) {
                (true, _) if share >= lift.0 => self.unthrottled.push(self.window_end..f64::INFINITY),
                (false, Some(last)) if share < drop.0 => last.end = self.window_end,
                _ => {}
            }
            self.is_throttled = self.unthrottled.last().is_none_or(|last| last.end.is_finite());
            let idle = if self.is_throttled { ((time - self.window_end) / window.0).floor() } else { 0.0 };
            self.window_end += window.0 * (1.0 + idle);
        }
    }

    /// Returns when the load's instruction ends.
    pub fn load(&mut self, issued: f64, cycles: f64, floor: f64) -> f64 {
        let start = issued.max(self.load_end).max(self.stream.start);
        self.advance(start);
        self.load_end = start + floor.max(cycles * self.cycle());
        self.load_end + self.costs.pe_load_drain.0
    }

    /// Returns when the Matmul ends.
    pub fn stream(&mut self, issued: f64, mut cycles: f64) -> f64 {
        let least = self.stream.start + self.costs.pe_least_cycles.0 * self.cycle();
        let start = issued.max(self.load_end).max(self.stream.end).max(least);
        let mut time = start;
        while cycles > 0.0 {
            self.advance(time);
            let (whole, room) = (cycles * self.cycle(), self.window_end - time);
            cycles = if whole <= room { 0.0 } else { cycles - room / self.cycle() };
            self.streamed += whole.min(room);
            time = (time + whole).min(self.window_end);
        }
        self.stream = start..time + if self.is_throttled { 0.0 } else { self.costs.pe_gap.0 };
        self.stream.end + self.costs.pe_drain.0
    }
}
