//! PE's throttle, which halves its rate until the array is kept busy.

use std::ops::Range;

use super::costs::Costs;

pub struct Throttle<'c> {
    costs: &'c Costs,
    is_throttled: bool,
    /// When the state can next change.
    window_end: f64,
    /// How much of the present window has been spent streaming, and up to when that has been counted.
    streamed: f64,
    counted: f64,
    /// The stretches at the full rate. The last may be open.
    pub unthrottled: Vec<Range<f64>>,
    /// They are a trace's, and do not follow from the streams.
    is_given: bool,
}

impl<'c> Throttle<'c> {
    /// `phase` is where in its window the throttle is at the start, from 0 to 1.
    pub fn new(costs: &'c Costs, phase: f64) -> Self {
        match costs.throttle_window.0 {
            0.0 => Self::given(costs, Vec::from_iter([0.0..f64::INFINITY])),
            window => Self { window_end: window * (1.0 - phase), is_given: false, ..Self::given(costs, Vec::new()) },
        }
    }

    pub fn given(costs: &'c Costs, unthrottled: Vec<Range<f64>>) -> Self {
        let window_end = f64::NEG_INFINITY;
        Self { costs, is_throttled: true, window_end, streamed: 0.0, counted: 0.0, unthrottled, is_given: true }
    }

    pub fn is_throttled(&self) -> bool {
        self.is_throttled
    }

    /// In ns.
    #[inline]
    pub fn cycle(&self) -> f64 {
        (if self.is_throttled { 2.0 } else { 1.0 }) / self.costs.pe_clock.0
    }

    #[inline]
    pub fn advance(&mut self, time: f64) {
        while self.window_end <= time {
            if self.is_given { self.look_up(time) } else { self.close_window(time) }
        }
    }

    fn look_up(&mut self, time: f64) {
        (self.is_throttled, self.window_end) =
            match self.unthrottled[self.unthrottled.partition_point(|it| it.end <= time)..] {
                [ref next, ..] if next.start <= time => (false, next.end),
                [ref next, ..] => (true, next.start),
                [] => (true, f64::INFINITY),
            };
    }

    fn close_window(&mut self, time: f64) {
        let Costs { throttle_window: window, throttle_lift: lift, throttle_return: drop, .. } = self.costs;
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

    /// Returns how long a stream takes. Streams on different tiles count once where they overlap.
    #[inline]
    pub fn stream(&mut self, start: f64, mut cycles: f64) -> f64 {
        let mut time = start;
        while cycles > 0.0 {
            self.advance(time);
            let (whole, room) = (cycles * self.cycle(), self.window_end - time);
            cycles = if whole <= room { 0.0 } else { cycles - room / self.cycle() };
            let end = (time + whole).min(self.window_end);
            self.streamed += (end - time.max(self.counted)).max(0.0);
            (time, self.counted) = (end, self.counted.max(end));
        }
        time - start
    }
}
