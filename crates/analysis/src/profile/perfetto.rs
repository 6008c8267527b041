//! A profile in the JSON trace format that Perfetto opens.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::Profile;
use super::report::has_work;

fn microseconds(ns: u64) -> f64 {
    ns as f64 / 1e3
}

impl Profile<'_> {
    /// Writes a trace with a track for each engine and queue, and an arrow from each update to the wait that it ends.
    pub fn write_perfetto(&self, mut out: impl Write) -> io::Result<()> {
        let (plan, program, mut separator, mut arrows) = (&self.plan, self.plan.program, "", 0);
        out.write_all(b"{\"displayTimeUnit\":\"ns\",\"traceEvents\":[")?;
        let mut emit = |event: Value| writeln!(out, "{}{event}", std::mem::replace(&mut separator, ","));
        for ((kind, timeline), number) in self.timelines().zip(0..) {
            let (mut slices, mut critical) = (vec![None; plan.tasks.len()], vec![false; plan.tasks.len()]);
            timeline.path.iter().for_each(|link| critical[link.task as usize] = true);
            for (track, position) in plan.tracks.iter().zip(0..).filter(|(track, _)| has_work(plan, &track.tasks)) {
                let pid = 1 + number * program.cores() + track.core;
                let (tid, process) =
                    (1000 + number * plan.tracks.len() + position, format!("core {}, {kind}", track.core));
                emit(json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": process}}))?;
                emit(
                    json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": track.name(program)}}),
                )?;
                // A track's slices must not overlap, so each begins where the one before it ends.
                for (task, slice) in timeline.apart(track.tasks.iter().copied()).filter(|(_, slice)| !slice.is_empty())
                {
                    let site = plan.tasks[task as usize].site;
                    let (text, source) =
                        (program.disassembly(site), program.source_line(site).map(ToString::to_string));
                    let (name, ts, dur) =
                        (text.split(' ').next(), microseconds(slice.start), microseconds(slice.end - slice.start));
                    let mut args = json!({"index": site.index, "text": text, "source": source, "critical": critical[task as usize]});
                    if program.tiles(site).next().is_some() {
                        args["tiles"] = program.tiles(site).map(|tile| tile.name.as_str()).collect();
                    }
                    emit(json!({"ph": "X", "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": args}))?;
                    slices[task as usize] = Some((pid, tid, slice.start));
                }
            }
            for (task, id) in plan.tasks.iter().zip(0..) {
                let issuer = task.partner.filter(|_| !task.is_instruction());
                for &from in plan.awaits(task).iter().chain(&issuer) {
                    let Some((from, to)) = slices[from as usize].zip(slices[id]).filter(|(from, to)| from.2 <= to.2)
                    else {
                        continue;
                    };
                    arrows += 1;
                    for (phase, (pid, tid, start)) in [("s", from), ("f", to)] {
                        let ts = microseconds(start);
                        emit(
                            json!({"ph": phase, "bp": "e", "name": "wait", "cat": "wait", "id": arrows, "pid": pid, "tid": tid, "ts": ts}),
                        )?;
                    }
                }
            }
        }
        out.write_all(b"]}\n")?;
        out.flush()
    }
}
