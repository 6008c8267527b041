//! Tells a thread when it is competing for its processor.
//!
//! Where other processes already keep all processors busy, a second thread gains nothing, and still costs its
//! hand-overs. Only Linux says how long a thread has waited to run; elsewhere no thread ever finds itself crowded.

use std::time::{Duration, Instant};

/// The time between two looks: several of the system's time slices.
const INTERVAL: Duration = Duration::from_millis(12);

/// How long a crowded thread first stays away, and the most that this grows to while it stays crowded.
const ABSENCES: [Duration; 2] = [Duration::from_millis(25), Duration::from_millis(800)];

/// How long a thread has run, and how long it was ready but had no processor.
#[derive(Clone, Copy, Default)]
struct Times {
    ran: Duration,
    waited: Duration,
}

impl Times {
    fn of_this_thread() -> Option<Self> {
        let text = std::fs::read_to_string("/proc/thread-self/schedstat").ok()?;
        let mut fields = text.split(' ').map(|field| field.parse().ok().map(Duration::from_nanos));
        Some(Self { ran: fields.next()??, waited: fields.next()?? })
    }
}

/// One thread's watch on its own times.
pub(crate) struct Crowding {
    due: Instant,
    seen: Times,
    absence: Duration,
}

impl Crowding {
    pub fn new() -> Self {
        Self { due: Instant::now() + INTERVAL, seen: Times::default(), absence: ABSENCES[0] }
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.due
    }

    /// Takes a look, and says for how long the thread should leave the work to the others.
    pub fn absence(&mut self) -> Option<Duration> {
        let absence = Times::of_this_thread().and_then(|times| self.judge(times));
        self.due = Instant::now() + absence.unwrap_or_default() + INTERVAL;
        absence
    }

    fn judge(&mut self, now: Times) -> Option<Duration> {
        let (ran, waited) = (now.ran.saturating_sub(self.seen.ran), now.waited.saturating_sub(self.seen.waited));
        // A thread that has hardly run has cost nothing.
        if ran < INTERVAL / 4 {
            return None;
        }
        let absence = (waited > ran / 2).then_some(self.absence);
        (self.seen, self.absence) = (now, absence.map_or(ABSENCES[0], |absence| (2 * absence).min(ABSENCES[1])));
        absence
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_stays_away_longer_while_it_is_crowded() {
        let (mut crowding, mut times) = (Crowding::new(), Times::default());
        let mut absence = |ran, waited| {
            times = Times {
                ran: times.ran + Duration::from_millis(ran),
                waited: times.waited + Duration::from_millis(waited),
            };
            crowding.judge(times).map_or(0, |absence| absence.as_millis())
        };
        assert_eq!([absence(10, 2), absence(1, 9), absence(5, 0)], [0, 0, 25]);
        assert_eq!([(); 6].map(|()| absence(6, 6)), [50, 100, 200, 400, 800, 800]);
        assert_eq!([absence(12, 0), absence(6, 6)], [0, 25]);
    }
}
