//! The time of a collective, from the moment that its last member arrives.
//!
//! It is interpolated in one published benchmark of Trainium2. Other operations, larger groups and other chips are scaled
//! from the nearest row by the bytes that each rank moves.

use hadal_machine::observe::CollectiveKind as Kind;

use super::costs::Costs;
use super::work::Collective;

/// The ranks of a row of the benchmark, and its µs by KiB.
type Row = (f64, &'static [(f64, f64)]);

/// All-reduce on 2 and 4 ranks of one chip, and on 2 and 8 ranks of two chips.
const IN_HBM: [Row; 4] = [
    (2.0, &[(4.0, 9.7), (16.0, 9.8), (64.0, 10.2), (1024.0, 21.4), (16384.0, 353.0)]),
    (4.0, &[(4.0, 10.9), (16.0, 11.3), (64.0, 13.2), (1024.0, 22.7), (16384.0, 135.0)]),
    (2.0, &[(16.0, 30.9), (1024.0, 43.4), (16384.0, 264.0)]),
    (8.0, &[(16.0, 13.4), (1024.0, 39.8), (16384.0, 271.0)]),
];
const IN_SBUF: [Row; 4] = [
    (2.0, &[(4.0, 13.3), (16.0, 11.6), (64.0, 10.7), (1024.0, 37.3)]),
    (4.0, &[(4.0, 14.9), (16.0, 14.9), (64.0, 14.6), (1024.0, 37.4)]),
    (8.0, &[(16.0, 22.3), (1024.0, 126.0)]),
    (8.0, &[(16.0, 22.3), (1024.0, 126.0)]),
];
/// A permute on 2 and 4 ranks of one chip.
const PERMUTE: [&[(f64, f64)]; 2] =
    [&[(16.0, 16.1), (1024.0, 25.7), (16384.0, 172.0)], &[(16.0, 19.5), (1024.0, 29.4), (16384.0, 176.0)]];

/// The most ranks that the benchmark has.
pub const MOST_MEASURED: u16 = 8;

/// Beyond the last point, the last slope goes on.
fn interpolate(points: &[(f64, f64)], kib: f64) -> f64 {
    let next = points.partition_point(|point| point.0 < kib).clamp(1, points.len() - 1);
    let [(from, low), (to, high)] = [points[next - 1], points[next]];
    low + (high - low) * (kib.max(points[0].0) - from) / (to - from)
}

/// In ns.
pub fn time(costs: &Costs, collective: &Collective) -> f64 {
    let &Collective { kind, members, chips, hosts, bytes, in_sbuf, .. } = collective;
    let (ranks, hosts, is_on_one_chip) = (f64::from(members), f64::from(hosts), chips == 1);
    let position = 2 * usize::from(!is_on_one_chip) + usize::from(members > 2);
    let share = |ranks: f64| (ranks - 1.0) / ranks;
    let kib = bytes as f64 / 1024.0 * if is_on_one_chip { 1.0 } else { costs.link_slowness.0 };

    // An all-reduce is a reduce-scatter and then an all-gather.
    let (phases, microseconds, far_bytes) = match kind {
        Kind::AllReduce | Kind::ReduceScatter | Kind::AllGather | Kind::AllToAll | Kind::AllToAllV => {
            let (phases, (measured, points)) =
                (1.0 + f64::from(kind == Kind::AllReduce), [IN_HBM, IN_SBUF][usize::from(in_sbuf)][position]);
            let time = interpolate(points, kib * phases / 2.0 * share(ranks) / share(measured));
            let doublings = (ranks / f64::from(MOST_MEASURED)).log2().max(0.0);
            let latency = phases * doublings * costs.collective_hop.0 - (2.0 - phases) * costs.collective_phase.0;
            // The ranks of a host combine their data first, unless each part has its own target.
            let senders = if matches!(kind, Kind::AllToAll | Kind::AllToAllV) { 1.0 } else { ranks / hosts };
            (phases, time + latency / 1e3, bytes as f64 * share(hosts) / senders)
        }
        _ => (
            1.0,
            interpolate(PERMUTE.get(position).unwrap_or(&IN_HBM[2].1), kib),
            bytes as f64 * f64::from(hosts > 1.0),
        ),
    };
    1e3 * microseconds + phases * (hosts.log2().ceil() * costs.host_hop.0 + far_bytes / costs.host_rate.0)
}
