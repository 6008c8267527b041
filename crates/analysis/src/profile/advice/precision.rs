//! Work in fp32 that a 16-bit type would do sooner.

use hadal_machine::observe::Space;

use super::{Adviser, Remedy};
use crate::profile::flow::Gift;
use crate::profile::model::{Compute, Operand, Product, Route, Transfer, Weights, Work};

/// Without matmuls, fp32 is a fault only where arithmetic has this share of the critical path.
const ARITHMETIC_SHARE: f64 = 0.25;

fn halved(work: Work) -> Work {
    let narrow = |it: Operand| {
        if it.space == Space::Sbuf { Operand { element_bytes: it.element_bytes.min(2), ..it } } else { it }
    };
    match work {
        Work::Product(it) => Work::Product(Product { is_fp32: false, ..it }),
        Work::Weights(it) => Work::Weights(Weights { is_fp32: false, ..it }),
        Work::Transfer(it) => Work::Transfer(Transfer { bytes: it.bytes / 2, ..it }),
        Work::Compute(it) => Work::Compute(Compute {
            has_fast_mode: true,
            source: it.source.map(narrow),
            destination: it.destination.map(narrow),
            element_bytes: if it.reads_psum { it.element_bytes } else { it.element_bytes.min(2) },
            ..it
        }),
        _ => work,
    }
}

impl<'a> Adviser<'a> {
    fn is_fp32_product(&self, family: usize) -> bool {
        matches!(self.work(family), Work::Product(it) if it.is_fp32)
    }

    /// The families whose results would be 16-bit if a family's operands were.
    fn feeders(&self, family: usize) -> Vec<usize> {
        let reads_fp32 = match self.work(family) {
            Work::Product(it) => it.is_fp32,
            Work::Weights(it) => it.is_fp32,
            Work::Compute(it) => it.source.is_some_and(|it| it.element_bytes == 4),
            _ => false,
        };
        // PSUM's sums stay fp32.
        let can_narrow = |&(other, gift): &(usize, Gift)| match self.work(other) {
            Work::Product(it) => it.transposes && it.is_fp32,
            Work::Weights(_) => true,
            _ => gift != Gift::State,
        };
        self.family(family).producers.iter().filter(|it| reads_fp32 && can_narrow(it)).map(|it| it.0).collect()
    }

    pub(super) fn wide_types(&self) -> Option<Remedy<'a>> {
        let multiplies =
            self.families().any(|it| matches!(self.work(it), Work::Product(_)) && !self.family(it).transposes);
        let computes_in_fp32 =
            |family| matches!(self.work(family), Work::Compute(_)) && self.study.flow.facts(self.first(family)).is_fp32;
        let culprits = self.culprits(|it| self.is_fp32_product(it) || !multiplies && computes_in_fp32(it))?;
        let time = culprits.iter().map(|&it| self.critical(it)).sum::<f64>();
        if !multiplies && time < ARITHMETIC_SHARE * self.timeline.length {
            return None;
        }
        let narrowed = self.reach(&culprits, |family| {
            let is_store =
                |&it: &usize| !multiplies && matches!(self.work(it), Work::Transfer(it) if it.route == Route::Store);
            self.family(family).consumers.iter().map(|it| it.0).filter(is_store).chain(self.feeders(family)).collect()
        });
        let mut repaired = self.plan.variant();
        for family in narrowed {
            // An fp32 product takes two passes, each with its own weights.
            let on_pe = matches!(
                self.work(family),
                Work::Product(Product { transposes: false, .. }) | Work::Weights(Weights { transposes: false, .. })
            );
            for &task in &self.family(family).tasks {
                repaired.merge(task, halved(self.plan.tasks[task as usize].work), if on_pe { 2.0 } else { 1.0 });
            }
        }
        let (cost, cure) = match self.work(culprits[0]) {
            Work::Product(it) if !it.transposes => (
                "which takes PE four times as long as a 16-bit type",
                "If the precision allows, keep both operands in bf16 or fp16. PSUM still sums in fp32.",
            ),
            _ => (
                "which has twice the bytes of a 16-bit type",
                "If the precision allows, keep the data in bf16 or fp16.",
            ),
        };
        let problem = format!("in {}, the operands are fp32, {cost}", self.subject(culprits[0]));
        Some(Remedy { kind: "wide-types", problem, cure, repaired, culprits })
    }
}
