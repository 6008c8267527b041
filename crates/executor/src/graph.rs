//! The tasks that have not ended, and which of them wait for which.

use std::collections::{BTreeSet, VecDeque};

use smallvec::SmallVec;

/// Tasks are numbered as they are begun. One can be handed over after a later one, and can then wait for it.
pub(crate) type TaskId = u64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Reserved,
    Added,
    Ended,
}

struct Node<T> {
    phase: Phase,
    task: Option<T>,
    /// Its predecessors that have not ended.
    missing: usize,
    successors: SmallVec<[TaskId; 4]>,
    /// Lower ones go first. It is the task's own number, or for one that can wait that of its first successor.
    rank: TaskId,
}

pub(crate) struct Graph<T> {
    /// Every task before this has ended.
    pub oldest: TaskId,
    /// From `oldest` on.
    nodes: VecDeque<Node<T>>,
    /// By rank and number.
    ready: BTreeSet<(TaskId, TaskId)>,
}

impl<T> Graph<T> {
    pub fn new() -> Self {
        Self { oldest: 0, nodes: VecDeque::new(), ready: BTreeSet::new() }
    }

    fn node(&mut self, id: TaskId) -> &mut Node<T> {
        let position = (id - self.oldest) as usize;
        while self.nodes.len() <= position {
            self.nodes.push_back(Node {
                phase: Phase::Reserved,
                task: None,
                missing: 0,
                successors: SmallVec::new(),
                rank: 0,
            });
        }
        &mut self.nodes[position]
    }

    /// Whether a task has been added, and has not ended.
    pub fn is_pending(&self, id: TaskId) -> bool {
        let node = id.checked_sub(self.oldest).and_then(|position| self.nodes.get(position as usize));
        node.is_some_and(|node| node.phase == Phase::Added)
    }

    /// Its predecessors must have been added.
    pub fn add(&mut self, id: TaskId, after: &[TaskId], can_wait: bool, task: T) {
        let mut missing = 0;
        for &predecessor in after {
            if self.is_pending(predecessor) {
                let node = self.node(predecessor);
                node.successors.push(id);
                if node.rank == TaskId::MAX {
                    node.rank = id;
                    let was_ready = self.ready.remove(&(TaskId::MAX, predecessor));
                    self.put_back(was_ready.then_some(predecessor));
                }
                missing += 1;
            }
        }
        let node = self.node(id);
        (node.phase, node.task, node.missing) = (Phase::Added, Some(task), missing);
        node.rank = if can_wait { TaskId::MAX } else { id };
        self.put_back((missing == 0).then_some(id));
    }

    /// The number of tasks that any thread can take.
    pub fn ready(&self) -> usize {
        self.ready.len()
    }

    /// Takes the task that a thread has kept for itself, or else the first that is ready.
    pub fn take(&mut self, kept: Option<TaskId>) -> Option<(TaskId, T)> {
        let id = kept.or_else(|| self.ready.pop_first().map(|(_, id)| id))?;
        self.node(id).task.take().map(|task| (id, task))
    }

    pub fn put_back(&mut self, kept: Option<TaskId>) {
        let entry = kept.map(|id| (self.node(id).rank, id));
        self.ready.extend(entry);
    }

    /// Ends a task. The first that becomes ready is kept for the same thread, whose caches have its operands.
    pub fn end(&mut self, id: TaskId) -> Option<TaskId> {
        let (node, mut kept) = (self.node(id), None);
        node.phase = Phase::Ended;
        for successor in std::mem::take(&mut node.successors) {
            let node = self.node(successor);
            node.missing -= 1;
            match (node.missing, kept) {
                (0, None) if node.rank == successor => kept = Some(successor),
                (0, _) => self.put_back(Some(successor)),
                _ => {}
            }
        }
        while self.nodes.pop_front_if(|node| node.phase == Phase::Ended).is_some() {
            self.oldest += 1;
        }
        kept
    }
}
