//! A profile in the JSON trace format that Perfetto opens.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::Profile;
use super::model::{Plan, Timeline};
use super::report::has_work;

fn microseconds(ns: u64) -> f64 {
    ns as f64 / 1e3
}

struct Events<W> {
    out: W,
    separator: &'static str,
    /// The processes, threads and arrows so far.
    processes: usize,
    threads: usize,
    arrows: usize,
}

impl Profile<'_> {
    /// Writes a trace with a track for each engine and queue of each rank, and an arrow from each update to the wait that
    /// it ends.
    pub fn write_perfetto(&self, mut out: impl Write) -> io::Result<()> {
        self.write_events(&mut out)
    }

    fn write_events(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(b"{\"displayTimeUnit\":\"ns\",\"traceEvents\":[")?;
        let mut events = Events { out, separator: "", processes: 1, threads: 1_000_000, arrows: 0 };
        let own = self.timelines().map(|(kind, timeline)| (&self.plan, kind, timeline));
        let mut all = Vec::from_iter(own.chain(self.peers.iter().map(|it| (&it.plan, "predicted", &it.timeline))));
        all.sort_by_key(|(plan, ..)| plan.rank);
        all.into_iter().try_for_each(|(plan, kind, timeline)| events.timeline(plan, kind, timeline))?;
        events.out.write_all(b"]}\n")?;
        events.out.flush()
    }
}

impl<W: Write> Events<W> {
    fn emit(&mut self, event: Value) -> io::Result<()> {
        writeln!(self.out, "{}{event}", std::mem::replace(&mut self.separator, ","))
    }

    fn timeline(&mut self, plan: &Plan, kind: &str, timeline: &Timeline) -> io::Result<()> {
        let (program, rank) =
            (plan.program, if plan.ranks > 1 { format!("rank {}, ", plan.rank) } else { String::new() });
        let (mut slices, mut critical) = (vec![None; plan.tasks.len()], vec![false; plan.tasks.len()]);
        timeline.path.iter().for_each(|link| critical[link.task as usize] = true);
        for track in plan.tracks.iter().filter(|track| has_work(plan, &track.tasks)) {
            self.threads += 1;
            let (pid, tid, process) =
                (self.processes + track.core, self.threads, format!("{rank}core {}, {kind}", track.core));
            self.emit(json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": process}}))?;
            let args = json!({"name": track.name(program)});
            self.emit(json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": args}))?;
            // A track's slices must not overlap, so each begins where the one before it ends.
            for (task, slice) in timeline.apart(track.tasks.iter().copied()).filter(|(_, slice)| !slice.is_empty()) {
                let site = plan.tasks[task as usize].site;
                let (text, source) = (program.disassembly(site), program.source_line(site).map(ToString::to_string));
                let (name, ts, dur) =
                    (text.split(' ').next(), microseconds(slice.start), microseconds(slice.end - slice.start));
                let mut args =
                    json!({"index": site.index, "text": text, "source": source, "critical": critical[task as usize]});
                if program.tiles(site).next().is_some() {
                    args["tiles"] = program.tiles(site).map(|tile| tile.name.as_str()).collect();
                }
                self.emit(
                    json!({"ph": "X", "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": args}),
                )?;
                slices[task as usize] = Some((pid, tid, slice.start));
            }
        }
        self.processes += program.cores();
        for (task, id) in plan.tasks.iter().zip(0..) {
            let issuer = task.partner.filter(|_| !task.is_instruction());
            let ends =
                plan.awaits(task).iter().chain(&issuer).filter_map(|&from| slices[from as usize].zip(slices[id]));
            for (from, to) in ends.filter(|(from, to)| from.2 <= to.2) {
                self.arrows += 1;
                for (phase, (pid, tid, start)) in [("s", from), ("f", to)] {
                    let (id, ts) = (self.arrows, microseconds(start));
                    self.emit(json!({"ph": phase, "bp": "e", "name": "wait", "cat": "wait", "id": id, "pid": pid, "tid": tid, "ts": ts}))?;
                }
            }
        }
        Ok(())
    }
}
