//! The instructions that only POOL has.

use hadal_isa::layout::*;
use hadal_isa::{CrossLaneOp, Op as Instruction, RampTest};

use super::Emitter;
use super::operands::{INDIRECT, VALUE};
use crate::error::{Error, Result};
use crate::passes::legalise::GATHER_ENTRIES;
use crate::record::{Op, Operator, View};
use crate::walk::Loop;

impl Emitter<'_> {
    pub(super) fn pool(&mut self, op: &Op) -> Result {
        let instruction = match op {
            Op::Iota { dst, pattern, offset, channel_multiplier } => Instruction::Iota(Iota {
                dst: self.pattern(dst)?,
                ramp: self.ramp(*offset as u32, pattern)?,
                multiplier: *channel_multiplier as i32,
                dtype: dst.dtype.code(),
                lanes: dst.lanes(),
            }),
            Op::AffineSelect { dst, pattern, channel_multiplier, on_true_tile, on_false_value, cmp_op, offset } => {
                // The chip has no test for "less", so that is "greater" of the negated ramp.
                let (test, sign) = match cmp_op {
                    Operator::Equal => (RampTest::EQ, 1),
                    Operator::NotEqual => (RampTest::NE, 1),
                    Operator::Greater => (RampTest::GT, 1),
                    Operator::GreaterEqual => (RampTest::GE, 1),
                    Operator::Less => (RampTest::GT, -1),
                    Operator::LessEqual => (RampTest::GE, -1),
                    _ => return Err(Error::kernel(self.line, "cmp_op must be a comparison")),
                };
                let dims = Vec::from_iter(pattern.iter().map(|&(step, count)| (sign * step, count)));
                self.set(VALUE, (*on_false_value as f32).to_bits());
                Instruction::AffineSelect(AffineSelect {
                    test,
                    dst: self.pattern(dst)?,
                    src: self.pattern(on_true_tile)?,
                    fill: VALUE,
                    ramp: self.ramp((sign * offset) as u32, &dims)?,
                    multiplier: (sign * channel_multiplier) as i32,
                    src_type: on_true_tile.dtype.code(),
                    dst_type: dst.dtype.code(),
                    lanes: dst.lanes(),
                })
            }
            Op::TensorPartitionReduce { dst, op, data } => {
                let (fold, scale) = match op {
                    Operator::Add => (CrossLaneOp::ADD, 0.0),
                    Operator::Average => (CrossLaneOp::AVERAGE, 1.0 / f32::from(data.lanes())),
                    Operator::Maximum => (CrossLaneOp::MAX, 0.0),
                    Operator::BitwiseOr => (CrossLaneOp::OR, 0.0),
                    Operator::BitwiseAnd => (CrossLaneOp::AND, 0.0),
                    Operator::BitwiseXor => (CrossLaneOp::XOR, 0.0),
                    _ => {
                        return Err(Error::kernel(
                            self.line,
                            "across partitions the chip only adds, averages, takes the maximum or combines bits",
                        ));
                    }
                };
                let form = if op.code().is_bitwise() {
                    Instruction::CrossLaneReduceBitwise
                } else {
                    Instruction::CrossLaneReduce
                };
                let (Unary { dst, src, src_type, dst_type, .. }, lanes) = (self.unary(dst, data)?, data.lanes());
                form(CrossLaneReduce { op: fold, dst, src, per_position: true, scale, src_type, dst_type, lanes })
            }
            Op::LocalGather { dst, src_buffer, index, num_elem_per_idx, num_valid_indices } => {
                let count = u64::from(*num_elem_per_idx) * u64::from(*num_valid_indices);
                let [Ok(count), Ok(table_size)] = [count, src_buffer.width()].map(u16::try_from) else {
                    return Err(Error::kernel(
                        self.line,
                        "local_gather takes and gives at most 65,535 elements in a partition",
                    ));
                };
                Instruction::IndirectCopy(IndirectCopy {
                    dst: self.pattern(dst)?,
                    index: INDIRECT | self.address(index, index.offset as i64)?,
                    data: self.address(src_buffer, src_buffer.offset as i64)?,
                    count,
                    run: *num_elem_per_idx,
                    table_size,
                    src_type: src_buffer.dtype.code(),
                    dst_type: dst.dtype.code(),
                    lanes: dst.lanes(),
                })
            }
            Op::NcNGather { dst, data, indices } => return self.gather(dst, data, indices),
            Op::NonzeroWithCount { dst, src, index_offset, padding_val } => {
                let [base, padding] =
                    [index_offset, padding_val].map(|it| hadal_isa::Scalar { source: 0, slot: *it as u32 });
                let (src_type, dst_type, lanes) = (src.dtype.code(), dst.dtype.code(), dst.lanes());
                let (dst, src) = (self.pattern(dst)?, self.pattern(src)?);
                Instruction::NonzeroWithCount(NonzeroWithCount { dst, src, base, padding, src_type, dst_type, lanes })
            }
            Op::SequenceBounds { dst, segment_ids } => {
                let (src_type, dst_type, lanes) = (segment_ids.dtype.code(), dst.dtype.code(), dst.lanes());
                // The starts and the ends are the two turns of the outer loop.
                let (step, count) = (dst.dtype.bytes() as i64, segment_ids.width());
                let halves = [Loop { step, count }, Loop { step: step * count as i64, count: 2 }];
                let (dst, src) = (self.looped(dst, dst.offset as i64, &halves)?, self.pattern(segment_ids)?);
                Instruction::GetSequenceBounds(SequenceBounds { dst, src, src_type, dst_type, lanes })
            }
            Op::Topk { val_dst, idx_dst, src, n } => Instruction::TopK(TopK {
                values: self.pattern(val_dst)?,
                indices: self.pattern(idx_dst)?,
                src: self.pattern(src)?,
                n: *n,
                dtype: src.dtype.code(),
                lanes: src.lanes(),
                k: val_dst.width() as u32,
            }),
            other => return self.misplaced(other),
        };
        self.push(instruction);
        Ok(())
    }

    /// A round for each bufferful of the data. The later ones write only where their part has the index.
    fn gather(&mut self, dst: &View, data: &View, indices: &View) -> Result {
        let (dtype, lanes, entries) = (data.dtype.code(), dst.lanes(), data.width());
        for first in (0..entries).step_by(GATHER_ENTRIES as usize) {
            let mut part = data.clone();
            if entries > GATHER_ENTRIES {
                part.offset += first * data.dtype.bytes();
                part.dims = vec![data.dims[0], (1, GATHER_ENTRIES.min(entries - first))];
            }
            let load = PoolBufferLoad {
                src: self.pattern(&part)?,
                first_index: first as u32,
                dtype,
                lanes,
                ..Default::default()
            };
            self.push(Instruction::PoolBufferLoad(load));
            let (dst, index_type, indices) = (self.pattern(dst)?, indices.dtype.code(), self.pattern(indices)?);
            let (skip_misses, release) = (first > 0, first + GATHER_ENTRIES >= entries);
            self.push(Instruction::Gather(Gather {
                dst,
                indices,
                fill: 0,
                skip_misses,
                release,
                index_type,
                dtype,
                lanes,
            }));
        }
        Ok(())
    }
}
