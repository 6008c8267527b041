//! Matmuls and transposes: their tile of the array, and the identity matrices that transposes multiply by.

use hadal_isa::{Generation, Space};
use hadal_numerics::Overflow;

use super::{CONTIGUOUS, Legaliser, QUADRANT};
use crate::error::{Error, Result};
use crate::kernel::Call;
use crate::record::{DgeMode, Home, Op, Role, Tiling, Type, View, Wish};
use crate::walk::{Limits, Walk};

const ARRAY: u8 = 128;

/// The smallest band of the array that holds `count` rows or columns from `first` on.
fn band(first: u8, count: u8, least: u8) -> Option<u8> {
    Some(count.next_power_of_two().max(least)).filter(|size| first.is_multiple_of(*size))
}

impl Legaliser<'_> {
    /// The rows of the array are the partitions of both inputs, so those decide the tile, whatever the call asks for.
    fn place(
        &mut self,
        dst: &mut View,
        inputs: [&mut View; 2],
        asked: Option<Tiling>,
        full_width: bool,
    ) -> Result<Tiling> {
        let least_rows = if self.settings.generation == Generation::Sunda { 2 * QUADRANT } else { QUADRANT };
        let (first, count) = (inputs[0].partition, inputs[0].lanes());
        let (row, mut rows) = band(first, count, least_rows).map_or((0, ARRAY), |size| (first, size));
        for input in inputs.into_iter().filter(|input| input.partition != row) {
            self.stage(input, Role::Read, row)?;
        }
        let columns = band(dst.partition, dst.lanes(), if full_width { ARRAY } else { QUADRANT });
        let mut columns = columns.ok_or_else(|| {
            let (first, count) = (dst.partition, dst.lanes());
            Error::kernel(self.line, format!("this matmul cannot write {count} partitions from partition {first}; start its result at partition 0"))
        })?;
        if let Some((position, size)) = asked.filter(|(position, _)| *position == (row, dst.partition)) {
            rows = band(position.0, size.0, rows).unwrap_or(rows);
            columns = band(position.1, size.1, columns).unwrap_or(columns);
        }
        Ok(((row, dst.partition), (rows, columns)))
    }

    fn results(&self, dst: &View) -> Result {
        match dst.is_indirect() || dst.free().fits(&Limits::pattern(3)) {
            true => Ok(()),
            false => Err(Error::kernel(self.line, "a matmul's destination has at most 3 free dimensions; reshape it")),
        }
    }

    pub(super) fn matmul(&mut self, mut op: Op) -> Result<Op> {
        let Op::NcMatmul {
            dst,
            stationary,
            moving,
            is_transpose,
            is_moving_onezero,
            accumulate,
            tiling,
            double_row,
            ..
        } = &mut op
        else {
            return Ok(op);
        };
        if *is_transpose {
            (*is_moving_onezero, *accumulate) = (true, Some(false));
            let has_mode = self.settings.generation.capabilities().transpose_mode;
            *is_transpose = has_mode && dst.dtype.bytes() == stationary.dtype.bytes();
        }
        for input in [&mut *stationary, &mut *moving] {
            if !*double_row {
                self.patterns([(input, Role::Read)], 3)?;
            } else if !Walk::of(input, &input.dims[2..]).fits(&Limits::pattern(2)) || input.dims[1].0 > i16::MAX.into()
            {
                self.stage(input, Role::Read, input.partition)?;
            }
        }
        self.results(dst)?;
        *tiling = Some(self.place(dst, [stationary, moving], *tiling, *double_row)?);
        Ok(op)
    }

    pub(super) fn matmul_mx(&mut self, mut op: Op) -> Result<Op> {
        let Op::NcMatmulMx { dst, stationary, moving, stationary_scale, moving_scale, tiling, .. } = &mut op else {
            return Ok(op);
        };
        self.fit(stationary, Role::Read, &CONTIGUOUS)?;
        self.fit(moving, Role::Read, &CONTIGUOUS)?;
        self.results(dst)?;
        *tiling = Some(self.place(dst, [stationary, moving], *tiling, true)?);
        self.scales(stationary_scale, moving.lanes(), Some(moving.partition), Role::Read)?;
        self.scales(moving_scale, moving.lanes(), Some(moving.partition), Role::Read)?;
        Ok(op)
    }

    /// Stages MX scales that are not contiguous, by whole quadrants, so that they keep their place in each.
    pub(super) fn scales(&mut self, scales: &mut View, lanes: u8, first: Option<u8>, role: Role) -> Result {
        if scales.is_indirect() || scales.free().is_contiguous() {
            return Ok(());
        }
        let within = scales.partition % QUADRANT;
        let count = (lanes - QUADRANT.min(lanes) + within + 4).into();
        (scales.partition, scales.dims[0]) = (scales.partition - within, (1, count));
        self.stage(scales, role, first.unwrap_or(scales.partition))?;
        (scales.partition, scales.dims[0].1) = (scales.partition + within, count - u64::from(within));
        Ok(())
    }

    pub(super) fn transpose(&mut self, mut dst: View, mut data: View, engine: Wish) -> Result<Option<Op>> {
        let is_small = data.lanes() <= QUADRANT && data.width() <= QUADRANT.into();
        let suits_pe = (self.tiles.space(&data), self.tiles.space(&dst)) == (Some(Space::Sbuf), Some(Space::Psum));
        if is_small && (engine == Wish::Vector || !suits_pe) {
            self.pad_for_dve(&mut data)?;
            if dst.dtype != data.dtype {
                let temporary = self.temporary_like(&dst, data.dtype, 0);
                self.replace(&mut dst, Role::Write, temporary)?;
            }
            self.patterns([(&mut dst, Role::Write)], 4)?;
            return Ok(Some(Op::NcTranspose { dst, data, engine: Wish::Vector }));
        }

        self.keep_in_sbuf(&mut data, Role::Read)?;
        let has_mode = self.settings.generation.capabilities().transpose_mode;
        if !has_mode && data.dtype.code().is_integer() {
            let temporary = self.temporary_like(&data, Type::Float32, data.partition);
            self.replace(&mut data, Role::Read, temporary)?;
        }
        let converts = dst.dtype == Type::Float32 && !data.dtype.code().is_integer() && data.dtype.bytes() < 4;
        let result = if has_mode && !converts { data.dtype } else { Type::Float32 };
        let is_spaced = result.bytes() > 1 || dst.free().loops.iter().all(|it| it.step % 2 == 0);
        if self.tiles.space(&dst) != Some(Space::Psum) || dst.dtype != result || !is_spaced {
            // PE writes a 1-byte element into every other byte.
            let (name, step) =
                (format!("{}.transposed", self.tiles[data.storage].storage.name), 1 + u64::from(result.bytes() == 1));
            let shape = vec![data.width(), u64::from(data.lanes()) * step];
            let mut temporary = self.tiles.temporary(&name, self.line, Home::Psum(None), result, shape);
            temporary.dims[1] = (step as i64, data.lanes().into());
            self.replace(&mut dst, Role::Write, temporary)?;
        }
        if has_mode && !converts {
            // The mode moves bits, so any float of the same width can carry them.
            data.dtype = match data.dtype.bytes() {
                1 if data.dtype.code().is_integer() => Type::Float8E5m2,
                2 if data.dtype.code().is_integer() => Type::Bfloat16,
                4 => Type::Float32,
                _ => data.dtype,
            };
            dst.dtype = data.dtype;
        }
        let moving = self.identity(data.dtype, data.partition, data.lanes());
        let (is_stationary_onezero, is_moving_onezero, is_transpose, double_row) = (false, true, true, false);
        let (accumulate, tiling) = (Some(false), None);
        self.matmul(Op::NcMatmul {
            dst,
            stationary: data,
            moving,
            is_stationary_onezero,
            is_moving_onezero,
            is_transpose,
            accumulate,
            tiling,
            double_row,
        })
        .map(Some)
    }

    /// DVE transposes 32 elements of each partition, and the results of those that are only padding are not stored.
    fn pad_for_dve(&mut self, data: &mut View) -> Result {
        let (walk, tile) = (data.free(), &self.tiles[data.storage]);
        let padded_end = data.offset + u64::from(QUADRANT) * data.dtype.bytes();
        let has_room = tile.space() == Some(Space::Sbuf) || padded_end <= tile.bytes();
        if data.width() == u64::from(QUADRANT) && walk.fits(&Limits::pattern(4)) || walk.is_contiguous() && has_room {
            return Ok(());
        }
        self.stage(data, Role::Read, 0)
    }

    /// The square of an identity matrix that covers some partitions. A core loads one of each type, when it starts.
    fn identity(&mut self, dtype: Type, first: u8, count: u8) -> View {
        if !self.identities.contains_key(&dtype) {
            let (size, side) = (dtype.bytes() as usize, usize::from(ARRAY));
            let (one, mut bytes) = (dtype.format().encode_f32(1.0, Overflow::Infinity), vec![0; side * side * size]);
            for diagonal in bytes.chunks_mut((side + 1) * size) {
                diagonal[..size].copy_from_slice(&one.to_le_bytes()[..size]);
            }
            let mut make = |home| self.tiles.temporary("identity", self.line, home, dtype, vec![ARRAY.into(); 2]);
            let (src, dst) = (make(Home::Constant(bytes)), make(Home::Sbuf(None)));
            self.tiles[dst.storage].storage.born = 0;
            self.identities.insert(dtype, dst.clone());
            let load = Op::DmaCopy { dst, src, skip: false, dge_mode: DgeMode::Unknown, engine: Wish::Unknown };
            self.prologue.push(Call::new(self.line, 0, load));
        }
        let (offset, dims) = (u64::from(first) * dtype.bytes(), vec![(1, count.into()); 2]);
        View { partition: first, offset, dims, dynamic: None, ..self.identities[&dtype] }
    }
}
