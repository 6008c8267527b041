//! Splits each elementwise call whose patterns have too many dimensions, steps or counts for one instruction.

use crate::kernel::{Call, Kernel};
use crate::record::{Op, ReduceCmd, Scalar, View};
use crate::walk::{self, Limits};

pub(crate) fn run(kernel: &mut Kernel) {
    for core in &mut kernel.cores {
        let mut calls = Vec::with_capacity(core.calls.len());
        core.calls.drain(..).for_each(|call| split(call, &mut calls));
        core.calls = calls;
    }
}

/// The views that a call walks through together, and the dimensions that its instruction gives each.
fn streams(op: &mut Op) -> Option<(Vec<&mut View>, usize)> {
    Some(match op {
        Op::Memset { dst, .. } | Op::Rng { dst, .. } => (vec![dst], 4),
        Op::Rand2 { dst, .. } => (vec![dst], 3),
        Op::TensorCopy { dst, src, .. } | Op::Reciprocal { dst, data: src } | Op::NcStreamShuffle { dst, src, .. } => {
            (vec![dst, src], 4)
        }
        Op::TensorScalar { dst, data, .. } | Op::Dropout { dst, data, .. } | Op::Activation { dst, data, .. } => {
            (vec![dst, data], 3)
        }
        Op::TensorTensor { dst, data1, data2, .. } => (vec![dst, data1, data2], 3),
        Op::TensorCopyPredicated { dst, src: Scalar::Tile(src), predicate, .. } => (vec![dst, src, predicate], 3),
        Op::TensorCopyPredicated { dst, predicate, .. } => (vec![dst, predicate], 3),
        Op::ScalarTensorTensor { dst, data, operand1, .. } => (vec![dst, data, operand1], 2),
        _ => return None,
    })
}

fn split(mut call: Call, calls: &mut Vec<Call>) {
    let Some((views, loops)) = streams(&mut call.op) else { return calls.push(call) };
    let limits = Limits::pattern(loops);
    if views.iter().any(|view| view.is_indirect()) || views.iter().all(|view| view.free().fits(&limits)) {
        return calls.push(call);
    }
    let (walks, first): (Vec<_>, _) = (views.iter().map(|view| (view.free(), limits)).collect(), calls.len());
    walk::split(&walks, |pieces| {
        let mut part = call.clone();
        let views = streams(&mut part.op).into_iter().flat_map(|(views, _)| views);
        views.zip(pieces).for_each(|(view, piece)| *view = view.with_free(piece));
        calls.push(part);
    });
    // The parts of an activation share one sum: the first starts it, and the last reads it.
    let last = calls.len() - 1;
    for (position, part) in calls.iter_mut().enumerate().skip(first) {
        if let Op::Activation { reduce_res, reduce_cmd, .. } = &mut part.op {
            reduce_res.take_if(|_| position != last);
            if position != first && *reduce_cmd == ReduceCmd::ResetReduce {
                *reduce_cmd = ReduceCmd::Reduce;
            }
        }
    }
}
