//! Rules of synchronisation that no pair of accesses shows: the host's read of the outputs, barriers between cores, and
//! the order of collectives.

use std::collections::BTreeMap;

use hadal_isa::Op;
use hadal_machine::Site;
use serde_json::json;

use super::finding::{Finding, Kind};
use super::order::{Dispatch, Order};
use super::trace::{Act, Trace};

/// The host reads the outputs once the engines have ended, whatever the queues still hold.
pub(super) fn unawaited_stores(trace: &Trace, order: &Order) -> Vec<Finding> {
    let late = trace.last_stores.values().filter(|(store, _)| !order.is_awaited(*store));
    late.map(|&(store, buffer)| {
        let (site, output) = (trace.site(store), &trace.program.buffers()[buffer].name);
        let message =
            format!("nothing waits for {}, so the run can end before `{output}` is written", trace.name(store));
        let wait = order.wait_for(store, site.core, Dispatch::END).map(|wait| wait.to_string());
        let remark = match &wait {
            Some(wait) => format!("end the stream of core {} {} with `nop wait={wait}`", site.core, site.engine),
            None => "make the transfer raise a semaphore, and wait for that before the end".into(),
        };
        let finding = Finding::new(Kind::UnawaitedStore, message, trace.program, &[site]).remarks([remark]);
        finding.with("tensor", json!(output)).with("wait", json!(wait))
    })
    .collect()
}

/// Ranks match their collectives by order alone, so a stream's order must not be left to the engines' timing.
pub(super) fn unordered_collectives(trace: &Trace, order: &Order) -> Option<Finding> {
    let sites @ [first, second] = order.unordered_triggers.first()?;
    let message = format!("{first} and {second} start collectives on one stream, and nothing orders the two");
    let remark = "start both from one engine, or make the second wait for the first's update";
    let finding = Finding::new(Kind::Race, message, trace.program, sites).remarks([remark.into()]);
    Some(finding.occurrences(order.unordered_triggers.len()))
}

/// The chip pairs barriers by their order alone, so unequal ids mean that the cores do not meet where they were meant to.
pub(super) fn unpaired_barriers(trace: &Trace) -> Option<Finding> {
    // By pair of cores and semaphore, the barriers that each core has reached, with their ids.
    let mut reached = BTreeMap::<_, [Vec<(Site, u32)>; 2]>::new();
    let to_a_peer = trace
        .events
        .iter()
        .filter(|it| matches!(it.act, Act::Signal { core, .. } if usize::from(core) != it.site().core));
    for site in to_a_peer.map(|event| event.site()) {
        if let Op::CoreBarrier(barrier) = trace.program.instruction(site)?.op {
            reached.entry((site.core / 2, barrier.semaphore)).or_default()[site.core % 2].push((site, barrier.id));
        }
    }
    let mut unequal =
        reached.values().flat_map(|[own, other]| own.iter().zip(other)).filter(|(one, other)| one.1 != other.1);
    let (&(first, id), &(second, other_id)) = unequal.next()?;
    let message =
        format!("the barriers do not pair up: {first} has id {id}, and meets {second}, which has id {other_id}");
    let finding =
        Finding::new(Kind::Barrier, message, trace.program, &[first, second]).occurrences(1 + unequal.count());
    let remark = "barriers meet in the order in which the cores reach them, so both cores need the same sequence";
    Some(finding.remarks([remark.into()]).with("ids", json!([id, other_id])))
}
