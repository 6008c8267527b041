//! The order that an engine's hidden state asks for: its registers, accumulators, weights, masks and the like.
//!
//! Most bundles set such state and use it up themselves, as a matmul does its weights. Those can run in any order.
//! Only where a value is carried from one bundle to another must the bundles that overwrite it stay outside the pair.

/// What has happened to one piece of state. Bundles are named by their first steps.
#[derive(Default)]
pub(super) struct Carrier {
    /// The bundles that have written it since it last carried a value; the last is the one whose value it holds.
    writers: Vec<u32>,
    /// The last bundle that used a value from another.
    user: Option<u32>,
}

impl Carrier {
    pub fn read(&mut self, bundle: u32, order: &mut impl FnMut(u32, u32)) {
        if self.writers.last() == Some(&bundle) || self.writers.is_empty() && self.user.is_none() {
            return;
        }
        self.settle(order);
        self.writers.pop().into_iter().chain(self.user.replace(bundle)).for_each(|before| order(before, bundle));
    }

    pub fn write(&mut self, bundle: u32, order: &mut impl FnMut(u32, u32)) {
        if self.writers.last() != Some(&bundle) {
            self.user.into_iter().for_each(|user| order(user, bundle));
            self.writers.push(bundle);
        }
    }

    /// Keeps the last writer after the others, since its value is or may be used.
    pub fn settle(&mut self, order: &mut impl FnMut(u32, u32)) {
        if let Some(last) = self.writers.pop() {
            self.writers.drain(..).for_each(|earlier| order(earlier, last));
            self.writers.push(last);
        }
    }
}
