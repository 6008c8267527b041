//! What the figures, the advice and the page all need to know of a plan's tasks.

use std::collections::{HashMap, HashSet};

use hadal_isa::Op;
use hadal_machine::Program;
use hadal_machine::observe::Contents;

use super::flow::{Flow, Gift};
use super::model::{Plan, Route, Timeline, Transfer, Work};
use super::report::Origin;

/// The tasks that a loop makes of one step: on one line and one track, of one shape, and with the same tensors.
#[derive(Default)]
pub(super) struct Family {
    /// In order.
    pub tasks: Vec<u32>,
    /// Their time on the critical path, in ns, with that of the instructions that issue them.
    pub critical: f64,
    /// They transpose, or load the weights for that.
    pub transposes: bool,
    /// The families that make what it reads, and those that read what it makes.
    pub producers: Vec<(usize, Gift)>,
    pub consumers: Vec<(usize, Gift)>,
}

/// Why a transfer need not have been made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Waste {
    /// It loads what this earlier task had loaded or, without one, more of a tensor that has been loaded whole.
    Reload(Option<u32>),
    /// It parks a core's own data in HBM, or fetches that back.
    Spill,
}

pub(super) struct Study<'p> {
    pub flow: Flow,
    pub origins: Vec<Origin<'p>>,
    /// The names of the tensors. Buffers that a compiler has made of one variable count as one.
    pub tensors: Vec<String>,
    pub families: Vec<Family>,
    /// By buffer.
    tensor_of: Vec<usize>,
    /// By task.
    origin_of: Vec<u32>,
    family_of: Vec<Option<u32>>,
    waste: Vec<Option<Waste>>,
}

/// Numbers keys in the order in which they are first seen.
pub(super) fn number<K: std::hash::Hash + Eq>(known: &mut HashMap<K, u32>, key: K) -> u32 {
    let next = known.len() as u32;
    *known.entry(key).or_insert(next)
}

/// The keys that [`number`] has seen, in order.
pub(super) fn in_order<K>(known: HashMap<K, u32>) -> Vec<K> {
    let mut keys = Vec::from_iter(known);
    keys.sort_unstable_by_key(|(_, number)| *number);
    keys.into_iter().map(|(key, _)| key).collect()
}

/// What the tasks of a family have in common, or nothing for the sequencer's own work.
fn shape(work: &Work) -> Option<[u64; 4]> {
    Some(match *work {
        Work::Control(_) | Work::Issue(_) => return None,
        Work::Compute(it) => {
            let flags = [it.class as u8, it.element_bytes, it.tensors, it.reads_psum.into()];
            [0, it.elements.into(), it.partitions.into(), u32::from_le_bytes(flags).into()]
        }
        Work::Weights(it) => {
            [1, 0, 0, u32::from_le_bytes([it.rows, it.columns, it.is_fp32.into(), it.transposes.into()]).into()]
        }
        Work::Product(it) => {
            let flags = [it.rows, it.columns, it.is_fp32.into(), it.transposes.into()];
            [2, it.moving.into(), 0, u32::from_le_bytes(flags).into()]
        }
        Work::Collective(it) => [4, it.bytes, it.members.into(), it.kind as u64],
        Work::Transfer(it) => [3, it.bytes, it.runs, u16::from_le_bytes([it.partitions, it.transposes.into()]).into()],
    })
}

fn tensors(program: &Program) -> (Vec<usize>, Vec<String>) {
    let mut known = HashMap::new();
    let numbers = program.buffers().iter().map(|buffer| {
        let is_own = matches!(buffer.contents, Contents::Scratch | Contents::Constant(_));
        let stem = buffer.name.rsplit_once('.').filter(|(_, serial)| is_own && serial.parse::<u32>().is_ok());
        number(&mut known, stem.map_or(&buffer.name[..], |(stem, _)| stem).to_owned()) as usize
    });
    (numbers.collect(), in_order(known))
}

fn origins<'p>(plan: &Plan<'p>) -> (Vec<u32>, Vec<Origin<'p>>) {
    // Lines share their paths, so most are told apart without reading one.
    let (mut known, mut by_address) = (HashMap::new(), HashMap::new());
    let numbers = (0..plan.tasks.len() as u32).map(|task| match Origin::of(plan, task) {
        origin @ Origin::Line(file, line) => {
            *by_address.entry((file.as_ptr(), line)).or_insert_with(|| number(&mut known, origin))
        }
        origin => number(&mut known, origin),
    });
    (numbers.collect(), in_order(known))
}

impl<'p> Study<'p> {
    pub fn new(plan: &Plan<'p>, mut flow: Flow, timeline: &Timeline) -> Self {
        flow.finish(plan.tasks.len());
        let ((origin_of, origins), (tensor_of, tensors)) = (origins(plan), tensors(plan.program));
        let (family_of, waste) = (vec![None; plan.tasks.len()], vec![None; plan.tasks.len()]);
        let mut study = Self { flow, origins, tensors, families: Vec::new(), tensor_of, origin_of, family_of, waste };
        study.find_families(plan);
        study.relate_families(plan, timeline);
        study.find_transposes(plan);
        study.find_spills(plan);
        study.find_reloads(plan);
        study
    }

    /// A position in [`Self::origins`].
    pub fn origin(&self, task: u32) -> usize {
        self.origin_of[task as usize] as usize
    }

    /// The positions in [`Self::tensors`] of what a task reads and writes.
    pub fn ends(&self, task: u32) -> [Option<usize>; 2] {
        let facts = self.flow.facts(task);
        [facts.from, facts.to].map(|buffer| Some(self.tensor_of[buffer? as usize]))
    }

    pub fn tensor(&self, task: u32) -> Option<usize> {
        self.ends(task).into_iter().flatten().next()
    }

    pub fn family(&self, task: u32) -> Option<usize> {
        self.family_of[task as usize].map(|it| it as usize)
    }

    pub fn waste(&self, task: u32) -> Option<Waste> {
        self.waste[task as usize]
    }

    fn find_families(&mut self, plan: &Plan) {
        let (mut known, mut groups) = (HashMap::new(), Vec::<Vec<u32>>::new());
        for (task, id) in plan.tasks.iter().zip(0..) {
            let Some(shape) = shape(&task.work) else { continue };
            let group = number(&mut known, (self.origin(id), (task.track, self.ends(id), shape))) as usize;
            groups.resize_with(groups.len().max(group + 1), Vec::new);
            groups[group].push(id);
        }
        // A loop that was unrolled in the source has each of its rounds on another line.
        let mut joined = HashMap::new();
        for ((origin, kind), tasks) in in_order(known).into_iter().zip(groups) {
            let family = number(&mut joined, ((tasks.len() > 1).then_some(origin), kind));
            self.families.resize_with(joined.len(), Family::default);
            tasks.iter().for_each(|&task| self.family_of[task as usize] = Some(family));
            self.families[family as usize].tasks.extend(tasks);
        }
    }

    fn relate_families(&mut self, plan: &Plan, timeline: &Timeline) {
        for link in &timeline.path {
            if let Some(family) =
                self.family(link.task).or_else(|| self.family(plan.tasks[link.task as usize].partner?))
            {
                self.families[family].critical += link.time();
            }
        }
        for family in 0..self.families.len() {
            let all = self.families[family].tasks.iter().flat_map(|&task| self.flow.producers(task));
            let mut producers = Vec::from_iter(all.filter_map(|it| Some((self.family(it.task)?, it.gives))));
            producers.retain(|&(producer, _)| producer != family);
            producers.sort_unstable_by_key(|&(producer, gift)| (producer, gift as u8));
            producers.dedup_by_key(|(producer, _)| *producer);
            producers.iter().for_each(|&(producer, gift)| self.families[producer].consumers.push((family, gift)));
            self.families[family].producers = producers;
        }
    }

    fn find_transposes(&mut self, plan: &Plan) {
        let identities = Vec::from_iter(plan.program.buffers().iter().map(|it| is_identity(&it.contents)));
        let first = |study: &Self, family: usize| &plan.tasks[study.families[family].tasks[0] as usize];
        for family in 0..self.families.len() {
            let gives_identity = |&(producer, _): &(usize, Gift)| {
                self.flow.facts(self.families[producer].tasks[0]).from.is_some_and(|it| identities[it as usize])
            };
            self.families[family].transposes = match first(self, family).work {
                // Trn1 has no mode for it.
                Work::Product(it) => it.transposes || self.families[family].producers.iter().any(gives_identity),
                Work::Transfer(it) => it.transposes,
                Work::Compute(_) => plan
                    .program
                    .instruction(first(self, family).site)
                    .is_some_and(|it| matches!(it.op, Op::StreamTranspose(_))),
                _ => false,
            };
        }
        for family in 0..self.families.len() {
            let users = &self.families[family].consumers;
            if matches!(first(self, family).work, Work::Weights(_)) && !users.is_empty() {
                self.families[family].transposes = users.iter().all(|&(user, _)| self.families[user].transposes);
            }
        }
    }

    fn find_spills(&mut self, plan: &Plan) {
        let goes = |task: u32, route| matches!(plan.tasks[task as usize].work, Work::Transfer(it) if it.route == route);
        let core = |task: u32| plan.tasks[task as usize].site.core;
        for family in self.families.iter().filter(|family| goes(family.tasks[0], Route::Store)) {
            let own = core(family.tasks[0]);
            let readers = || family.consumers.iter().map(|&(reader, _)| &self.families[reader].tasks);
            let is_private = readers().all(|tasks| goes(tasks[0], Route::Load) && core(tasks[0]) == own);
            if family.consumers.is_empty() || !is_private {
                continue;
            }
            // The last store to a part of an output is the program's result.
            let mut overwritten = HashSet::new();
            for &store in family.tasks.iter().rev() {
                let facts = self.flow.facts(store);
                let contents = facts.to.map(|buffer| &plan.program.buffers()[buffer as usize].contents);
                if !overwritten.insert(facts.place) || matches!(contents, Some(Contents::Scratch)) {
                    self.waste[store as usize] = Some(Waste::Spill);
                }
            }
        }
        for load in (0..plan.tasks.len() as u32).filter(|&task| goes(task, Route::Load)) {
            let is_own = |source| goes(source, Route::Store) && core(source) == core(load);
            let sources = || self.flow.sources(load).filter(|&it| self.flow.facts(it).to.is_some());
            if sources().next().is_some() && sources().all(is_own) && !is_indexed(plan, load) {
                self.waste[load as usize] = Some(Waste::Spill);
            }
        }
    }

    fn find_reloads(&mut self, plan: &Plan) {
        let (mut earlier, mut loaded) = (HashMap::new(), HashMap::new());
        for (task, id) in plan.tasks.iter().zip(0..) {
            let (Work::Transfer(transfer @ Transfer { route: Route::Load, .. }), facts) =
                (task.work, self.flow.facts(id))
            else {
                continue;
            };
            let Some(buffer) = facts.from.filter(|_| self.waste(id).is_none() && !is_indexed(plan, id)) else {
                continue;
            };
            let (writer, size) = (self.flow.sources(id).max(), plan.program.buffers()[buffer as usize].size);
            let first = *earlier.entry((task.site.core, facts.place, writer)).or_insert(id);
            let total = loaded.entry((task.site.core, buffer)).or_insert(0);
            if first != id {
                self.waste[id as usize] = Some(Waste::Reload(Some(first)));
            } else if *total >= size && writer.is_none() {
                self.waste[id as usize] = Some(Waste::Reload(None));
            } else {
                // A broadcast reads its one run for each partition.
                *total += transfer.hbm_bytes.min(facts.hbm_extent);
            }
        }
    }
}

/// Whether a buffer is a constant of 128 by 128 elements that has something on its diagonal alone.
fn is_identity(contents: &Contents) -> bool {
    let Contents::Constant(bytes) = contents else { return false };
    let is_diagonal = |width| {
        bytes.chunks(width).enumerate().all(|(at, element)| element.iter().any(|&byte| byte != 0) == (at % 129 == 0))
    };
    [1, 2, 4].into_iter().any(|width| bytes.len() == 128 * 128 * width && is_diagonal(width))
}

/// Whether a list of indices decides what a transfer moves.
pub(super) fn is_indexed(plan: &Plan, transfer: u32) -> bool {
    let issuer = plan.tasks[transfer as usize].partner.map(|it| plan.tasks[it as usize].work);
    matches!(issuer, Some(Work::Issue(issue)) if issue.indices > 0)
}
