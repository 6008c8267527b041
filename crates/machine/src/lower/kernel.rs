//! The body of a lowered instruction.

use std::sync::Arc;

use crate::base::error::Result;
use crate::datapath::group::Group;
use crate::datapath::unit::{Errand, Flow, Unit};

/// The work of an instruction that touches no data. The unit of work is one operation on one row of 32 lanes.
pub(crate) const INSTRUCTION_WORK: u64 = 64;

/// The body of an instruction.
pub(crate) enum Kernel {
    General(Box<GeneralBody>),
    /// It cannot fail, and each group of its lanes works alone.
    Lanewise {
        lanes: u8,
        body: Arc<LanewiseBody>,
    },
}

impl Kernel {
    #[inline]
    pub fn run(&self, unit: &mut Unit, work: u64) -> Result<Flow> {
        match self {
            Self::General(body) => body(unit),
            Self::Lanewise { lanes, body } => {
                let body = body.clone();
                unit.each_group(*lanes, Errand::of(work), move |group| {
                    body(group);
                    Ok(())
                })?;
                Ok(Flow::Next)
            }
        }
    }
}

type GeneralBody = dyn Fn(&mut Unit) -> Result<Flow> + Send + Sync;

type LanewiseBody = dyn Fn(&mut Group) + Send + Sync;

/// A body that cannot fail, and whose groups of lanes work alone.
pub(crate) fn grouped(lanes: u8, body: impl Fn(&mut Group) + Send + Sync + 'static) -> Result<Kernel> {
    Ok(Kernel::Lanewise { lanes, body: Arc::new(body) })
}

/// A body after which the engine goes on with the next instruction.
pub(crate) fn kernel(body: impl Fn(&mut Unit) -> Result<()> + Send + Sync + 'static) -> Result<Kernel> {
    flow(move |unit| body(unit).map(|()| Flow::Next))
}

/// A body that says where the engine goes on.
pub(crate) fn flow(body: impl Fn(&mut Unit) -> Result<Flow> + Send + Sync + 'static) -> Result<Kernel> {
    Ok(Kernel::General(Box::new(body)))
}

/// The body of an instruction that only waits and updates.
pub(crate) fn nothing() -> Result<Kernel> {
    kernel(|_| Ok(()))
}
