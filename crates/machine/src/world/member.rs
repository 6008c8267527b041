//! One core's step in a collective: its bytes, its update, and what its observer is told.

use std::ops::Range;
use std::sync::Arc;

use hadal_executor::Claim;

use super::routes::{Route, Table};
use super::status::head;
use crate::base::agent::Agent;
use crate::base::collective::{CollectiveKind, Meeting};
use crate::base::error::Site;
use crate::base::options::Fill;
use crate::base::region::{Access, Use};
use crate::base::values::Values;
use crate::datapath::mover::Mover;
use crate::datapath::unit::Unit;
use crate::image::collective::{Operands, Participation};
use crate::image::side::{Side, Store};
use crate::image::transfer::Transfer;
use crate::run::machine::Machine;
use crate::run::observer::Observer;
use crate::run::watch::{Actor, Watch};
use crate::state::layout::locate;

/// The rows of a variable all-to-all's table.
const SEND_COUNTS: u64 = 0;
const SEND_OFFSETS: u64 = 1;
const RECEIVE_COUNTS: u64 = 2;
const RECEIVE_OFFSETS: u64 = 3;

pub(crate) struct Member {
    /// Its machine, among those of this process.
    pub index: usize,
    /// Its place in the group.
    pub position: usize,
    pub core: usize,
    pub site: Site,
    pub values: Values,
    queue: usize,
    transfer: Arc<Transfer>,
    accesses: Vec<Access>,
    /// What is written last: the runtime's scratch, and a table's counts.
    leftovers: Vec<(Side, u64, Vec<u8>)>,
    /// By buffer, copies of the sources that a destination overlaps.
    kept: Vec<[Option<Vec<u8>>; 2]>,
}

impl Member {
    /// For the collective at the head of a queue.
    pub fn new(machine: &Machine, index: usize, position: usize, core: usize, queue: usize) -> Self {
        let (site, transfer) = head(machine, core, queue).cloned().expect("it has arrived");
        let (values, mut accesses, leftovers, kept) = Default::default();
        transfer.describe(&mut accesses);
        let mut member = Self { index, position, core, site, values, queue, transfer, accesses, leftovers, kept };
        if let Some(scratch) = member.part().scratch.filter(|_| !machine.is_dry()) {
            member.leftovers.push((
                scratch,
                0,
                (0..scratch.shape.bytes() as usize).map(|it| Fill::NAN.byte(it)).collect(),
            ));
        }
        member
    }

    /// The same for a core whose operation core 0 does.
    pub fn without_operands(self) -> Self {
        Self { accesses: Vec::new(), leftovers: Vec::new(), ..self }
    }

    pub fn part(&self) -> &Participation {
        self.transfer.collective.as_deref().expect("a stream holds only collectives")
    }

    /// Lends a mover for one side, once the bodies that are in the way have ended.
    fn moving<R>(&self, machine: &Machine, side: &Side, writes: bool, act: impl FnOnce(&mut Mover) -> R) -> R {
        let claim = Claim { writes, ..locate(side, machine.cores.len()).0 };
        let executor = &mut machine.run.shared.storage().executor;
        executor.now(&[claim], |engines, workers, lease| act(&mut Mover::new(engines, workers, lease, self.core)))
    }

    fn get<'b>(&self, machine: &Machine, side: &Side, range: Range<u64>, buffer: &'b mut Vec<u8>) -> &'b [u8] {
        self.moving(machine, side, false, |mover| mover.read(side, range, buffer))
    }

    fn whole(&self, machine: &Machine, side: &Side) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.get(machine, side, 0..side.shape.bytes(), &mut bytes);
        bytes
    }

    fn put(&self, machine: &mut Machine, side: &Side, start: u64, bytes: &[u8]) {
        let owned =
            if let Store::Hbm { buffer } = side.store { machine.run.shared.storage().own(buffer) } else { Ok(()) };
        match owned {
            Ok(()) => {
                self.moving(machine, side, true, |mover| mover.write(side, start..start + bytes.len() as u64, bytes))
            }
            Err(cause) => machine.fail(self.site, cause),
        }
    }

    fn prepare(&self, machine: &mut Machine, access: &Access) {
        let prepared = machine.run.shared.storage().prepare(access, 0);
        prepared.unwrap_or_else(|cause| machine.fail(self.site, cause));
    }

    /// Copies the sources that would be overwritten before they are read.
    pub fn keep_sources(&mut self, machine: &Machine) {
        let Participation { collective, operands, .. } = self.part();
        let keep = |(buffer, own): (usize, &Operands)| {
            // An all-reduce in place writes each chunk just after it has read it.
            let is_in_place = collective.kind == CollectiveKind::AllReduce && own.source == own.destination;
            let written = || operands[..buffer + usize::from(!is_in_place)].iter().filter_map(|it| it.destination);
            let is_at_risk = |side: &Side| written().any(|destination| destination.overlaps(side));
            [own.source, own.second].map(|side| side.filter(is_at_risk).map(|side| self.whole(machine, &side)))
        };
        self.kept = operands.iter().enumerate().map(keep).collect();
    }

    pub fn read<'b>(
        &'b self,
        machine: &mut Machine,
        buffer: usize,
        is_second: bool,
        range: Range<u64>,
        staging: &'b mut Vec<u8>,
    ) -> &'b [u8] {
        let Operands { source, second, .. } = &self.part().operands[buffer];
        match (&self.kept[buffer][usize::from(is_second)], if is_second { second } else { source }) {
            (Some(kept), _) => &kept[range.start as usize..range.end as usize],
            (None, side) => self.get(machine, side.as_ref().expect("its kind has it"), range, staging),
        }
    }

    pub fn write(&self, machine: &mut Machine, buffer: usize, start: u64, bytes: &[u8]) {
        self.part().operands[buffer].destination.iter().for_each(|side| self.put(machine, side, start, bytes));
    }

    pub fn send(&self, machine: &mut Machine) -> Vec<u8> {
        let source = self.part().operands[0].source.filter(|_| !machine.is_dry());
        source.map(|side| self.whole(machine, &side)).unwrap_or_default()
    }

    pub fn receive(&self, machine: &mut Machine, bytes: &[u8]) {
        if !machine.is_dry() {
            self.write(machine, 0, 0, bytes);
        }
    }

    /// Its table for a variable all-to-all in a group of `count`.
    pub fn table(&self, machine: &mut Machine, count: usize) -> Table {
        let (part, side) = (self.part(), self.part().operands[0].second.expect("its kind has it"));
        side.describe(Use::Read, &mut |access| self.prepare(machine, &access));
        let row = |row: u64| {
            let bytes = self.get(machine, &side, row_bytes(row, count), &mut Vec::new()).to_vec();
            Vec::from_iter(bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)))
        };
        Table {
            send_counts: row(SEND_COUNTS),
            send_offsets: row(SEND_OFFSETS),
            receive_offsets: part.rows.receive_offsets.then(|| row(RECEIVE_OFFSETS)),
            sizes: part.collective.sizes[0],
        }
    }

    /// Narrows its accesses to what the routes of a variable all-to-all touch, and notes the counts that it receives.
    pub fn follow(&mut self, routes: &[Route], tables: &[Table]) {
        let (Participation { operands, rows, scratch, .. }, own) = (self.part(), self.position);
        let (Operands { source, second: table, destination }, mut accesses) = (operands[0], Vec::new());
        let mut touch = |side: Option<Side>, range: Range<u64>, usage| {
            let Some(side) = side else { return };
            side.shape.cut(range, &mut |shape, _| Side { shape, ..side }.describe(usage, &mut |it| accesses.push(it)));
        };
        for row in [SEND_COUNTS, SEND_OFFSETS].into_iter().chain(rows.receive_offsets.then_some(RECEIVE_OFFSETS)) {
            touch(table, row_bytes(row, tables.len()), Use::Read);
        }
        for Route { from, bytes, .. } in routes.iter().filter(|route| route.from[0].position == own) {
            touch(source, from[0].offset..from[0].offset + bytes, Use::Read);
        }
        for Route { to, bytes, .. } in routes.iter().filter(|route| route.to[0].position == own) {
            touch(destination, to[0].offset..to[0].offset + bytes, Use::Write);
        }
        let (counts, row) = (table.filter(|_| !rows.receive_counts), row_bytes(RECEIVE_COUNTS, tables.len()));
        touch(counts, row.clone(), Use::Write);
        touch(*scratch, 0..scratch.map_or(0, |side| side.shape.bytes()), Use::Write);
        let received = tables.iter().flat_map(|table| table.send_counts[own].to_le_bytes()).collect();
        self.leftovers.extend(counts.map(|side| (side, row.start, received)));
        self.accesses = accesses;
    }

    fn actor(&self) -> Actor {
        Actor::of_queue(self.queue, self.site, &self.transfer)
    }

    fn watch<'o>(&self, observer: &'o mut dyn Observer) -> Watch<'o> {
        let mut watch = Watch::new(observer);
        watch.record.accesses.clone_from(&self.accesses);
        watch
    }

    pub fn begin(&self, machine: &mut Machine, meeting: &Meeting, observer: Option<&mut dyn Observer>) {
        machine.cores[self.core].core.queues.pop(self.queue, &machine.run.shared.options);
        if let Some(observer) = observer {
            observer.met(self.site, self.queue, meeting);
            self.watch(observer).before(self.actor(), &machine.view(self.core));
        }
        if !machine.is_dry() {
            self.accesses.iter().for_each(|access| self.prepare(machine, access));
        }
    }

    /// Makes the update. Returns whether the observer asks for a pause.
    pub fn finish(&self, machine: &mut Machine, observer: Option<&mut dyn Observer>) -> bool {
        self.leftovers.iter().for_each(|(side, start, bytes)| self.put(machine, side, *start, bytes));
        machine.note_collective(self.site);
        let mut watch = observer.map(|observer| self.watch(observer));
        self.unit(machine, &mut watch).note(self.values);
        watch.iter_mut().for_each(|watch| watch.after(self.actor(), &machine.view(self.core)));
        self.transfer.signals.iter().for_each(|&(core, update)| self.unit(machine, &mut watch).signal(core, update));
        watch.is_some_and(|mut watch| watch.complete(Agent::Queue(self.queue), self.site, &machine.view(self.core)))
    }

    fn unit<'m>(&self, machine: &'m mut Machine, watch: &'m mut Option<Watch>) -> Unit<'m> {
        let (core, record) = (&mut machine.cores[self.core].core, watch.as_mut().map(|watch| &mut watch.record));
        Unit { core, shared: &machine.run.shared, site: self.site, record }
    }
}

fn row_bytes(row: u64, columns: usize) -> Range<u64> {
    let length = (columns * size_of::<u32>()) as u64;
    row * length..(row + 1) * length
}
