//! When each tile must be in its memory.

use std::collections::BTreeMap;

use hadal_isa::Space;

use crate::kernel::{Call, Nest, Tiles};
use crate::record::{Op, StorageId};

/// The first and the last position of a stretch of calls.
pub(super) type Span = (usize, usize);

#[derive(Debug, Default)]
pub(super) struct Life {
    /// In order. Each is one call, or a whole loop that the tile was made before. Between two, it can be spilled.
    pub spans: Vec<Span>,
    /// The position of the last matmul that writes it.
    pub last_matmul: Option<usize>,
}

impl Life {
    pub fn whole(&self) -> Span {
        (self.spans[0].0, self.spans[self.spans.len() - 1].1)
    }
}

/// The lives of the tiles of one memory that some call uses.
pub(super) fn lives(calls: &mut [Call], tiles: &Tiles, space: Space) -> BTreeMap<StorageId, Life> {
    let (mut lives, mut nest) = (BTreeMap::<_, Life>::new(), Nest::new(calls));
    for (position, call) in calls.iter_mut().enumerate() {
        nest.reach(position);
        let is_matmul = matches!(call.op, Op::NcMatmul { .. } | Op::NcMatmulMx { .. });
        call.op.each_view(|view, role| {
            let tile = &tiles[view.storage];
            if tile.space() == Some(space) {
                let (life, span) =
                    (lives.entry(view.storage).or_default(), nest.around(tile).unwrap_or((position, position)));
                if life.spans.last() != Some(&span) {
                    life.spans.push(span);
                }
                if is_matmul && role.writes() {
                    life.last_matmul = Some(position);
                }
            }
        });
    }
    lives
}
