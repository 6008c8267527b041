//! Transfers: the shapes that gathers, scatters and transposes need.

use super::Legaliser;
use crate::error::{Error, Result};
use crate::record::{DgeMode, Op, Role, View, Wish};
use crate::walk::{Limits, Walk};

/// The most rows of a transposing descriptor's tile.
const TILE_ROWS: u64 = 4096;

fn counts(view: &View) -> impl DoubleEndedIterator<Item = u64> {
    view.dims.iter().map(|&(_, count)| count)
}

/// The same elements, with the first and the last dimension exchanged.
fn exchanged(view: &View, on_chip: bool, partition_stride: u32) -> View {
    let mut view = view.clone();
    let last = view.dims.len() - 1;
    if on_chip {
        // A transfer sees SBUF as one flat memory, so the partitions can be any of its loops.
        view.dims[0].0 *= i64::from(partition_stride) / view.dtype.bytes() as i64;
        view.dims.swap(0, last);
        view.dims.insert(0, (1, 1));
    } else {
        view.dims.swap(0, last);
    }
    view
}

impl Legaliser<'_> {
    pub(super) fn transfer(&mut self, mut op: Op) -> Result<Option<Op>> {
        match &mut op {
            Op::DmaCopy { dst, src, skip, .. } => self.rows(dst, src, *skip)?,
            Op::DmaCompute { dst, srcs, .. } if srcs.iter().any(View::has_vector_offset) => {
                // The chip adds to what the destination holds, so that source is not named.
                let Some(itself) = srcs.iter().position(|src| src == dst).filter(|_| srcs.len() == 2) else {
                    return Err(Error::kernel(
                        self.line,
                        "with indices, dma_compute adds one source to the destination, which is the other source",
                    ));
                };
                self.rows(dst, &mut srcs[1 - itself], true)?;
                *srcs = vec![dst.clone(), srcs[1 - itself].clone()];
            }
            Op::DmaCompute { dst, srcs, skip } => {
                if *skip && srcs.iter().chain([&*dst]).any(|view| view.dynamic.is_some()) {
                    return Err(Error::not_modelled(self.line, "dma_compute with oob_mode.skip and a scalar_offset"));
                }
                srcs.iter_mut().try_for_each(|src| self.make_static(src, Role::Read))?;
                self.make_static(dst, Role::Write)?;
            }
            Op::DmaTranspose { dst, src, skip, .. } if src.has_vector_offset() => {
                let is_shaped = counts(dst).eq(counts(&exchanged(src, false, 0)));
                if !is_shaped || dst.dims[dst.dims.len() - 1].0 != 1 {
                    let like = View { dynamic: None, ..exchanged(src, false, 0) };
                    let temporary = self.temporary_like(&like, dst.dtype, 0);
                    self.replace(dst, if *skip { Role::Update } else { Role::Write }, temporary)?;
                }
            }
            Op::DmaTranspose { dst, src, skip, dge_mode } if !self.has_descriptor(dst, src) => {
                let on_chip = self.tiles.space(src).is_some();
                if on_chip {
                    // Later passes take a tile's first dimension for its partitions, so they must see it read as it is.
                    self.stage(src, Role::Read, 0)?;
                }
                let src = exchanged(src, on_chip, self.settings.generation.geometry().sbuf_stride);
                let dge_mode = if src.dynamic.is_some() { *dge_mode } else { DgeMode::None };
                return Ok(Some(Op::DmaCopy { dst: dst.clone(), src, skip: *skip, dge_mode, engine: Wish::Unknown }));
            }
            _ => {}
        }
        Ok(Some(op))
    }

    /// Whether a static transposing descriptor can do it. Any other transpose is a copy of single elements.
    fn has_descriptor(&self, dst: &View, src: &View) -> bool {
        let last = src.dims.len() - 1;
        let is_dense = |view: &View| view.dims[last].0 == 1 || view.dims[last].1 == 1;
        let has_few_loops = |view: &View| Walk::of(view, &view.dims[1..last]).loops.len() <= 2;
        self.settings.generation.capabilities().hardware_dma
            && last > 0
            && matches!(src.dtype.bytes(), 2 | 4)
            && src.dims[0].1 <= TILE_ROWS
            && counts(dst).eq(counts(&exchanged(src, false, 0)))
            && [dst, src].iter().all(|view| view.dynamic.is_none() && is_dense(view) && has_few_loops(view))
    }

    /// In a gather or a scatter, both sides have one turn of their first loop for each index.
    fn rows(&mut self, dst: &mut View, src: &mut View, keeps_rows: bool) -> Result {
        let (indexed, other, role) = match (dst.has_vector_offset(), src.has_vector_offset()) {
            (false, true) => (src, dst, if keeps_rows { Role::Update } else { Role::Write }),
            (true, false) => (dst, src, Role::Read),
            _ => return Ok(()),
        };
        if other.dims[0].1 == indexed.dims[0].1 {
            return Ok(());
        }
        let mut like = View { dynamic: None, ..indexed.clone() };
        like.dims.resize(like.dims.len().max(2), (1, 1));
        if like.dims[0].1 > 128
            || !Walk::of(&like, &like.dims[1..]).fits(&Limits::run(u64::MAX)) && other.dynamic.is_some()
        {
            return Err(Error::not_modelled(
                self.line,
                "a gather or scatter whose sides have different numbers of rows",
            ));
        }
        let temporary = self.temporary_like(&like, other.dtype, 0);
        self.replace(other, role, temporary)
    }
}
