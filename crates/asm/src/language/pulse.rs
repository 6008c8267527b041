//! Lets the caller stop a long assembly.

use crate::Error;

/// Small steps of work between two questions to the caller.
const PERIOD: u32 = 4096;

/// Counts work, and now and then asks whether to go on. The default never asks.
#[derive(Default)]
pub struct Pulse<'a> {
    goes_on: Option<&'a mut dyn FnMut() -> bool>,
    steps: u32,
    stopped: bool,
}

impl<'a> Pulse<'a> {
    pub fn new(goes_on: &'a mut dyn FnMut() -> bool) -> Self {
        Self { goes_on: Some(goes_on), ..Self::default() }
    }

    #[inline]
    pub fn step(&mut self) -> Result<(), &'static str> {
        self.steps = self.steps.wrapping_add(1);
        if self.steps.is_multiple_of(PERIOD) && self.goes_on.as_mut().is_some_and(|goes_on| !goes_on()) {
            self.stopped = true;
            return Err("interrupted");
        }
        Ok(())
    }

    /// The error that work ended in, unless it ended because the caller said so.
    pub fn explain(&self, error: Error) -> Error {
        if self.stopped { Error::Interrupted } else { error }
    }
}
