//! Layouts of the tensor engine.

use crate::field::*;
use crate::*;

/// A tensor operand of the PE, where an unused dimension has step 0.
const fn operand(byte: usize) -> Field {
    at(byte).required()
}

/// A mask of the array's four groups of 32 rows or columns.
const fn group(byte: usize) -> Field {
    at(byte).hex().or(0xf)
}

layouts! {
    /// Ldweights on v2 to v4.
    Ldweights {
        src: Pattern<3> = operand(16), "The weights; the first element read lands in the last column";
        dtype: Dtype = dtype(32), "The type of the weights";
        rows: u8 = lanes(38), "K: the partitions read";
        columns: u8 = lanes(39), "M: the columns filled";
        fp32_mode: Fp32Mode = at(33), "The parts of an fp32 weight that are loaded";
        transpose: bool = at(34), "Transpose mode (v3 on)";
        performance: PerformanceMode = at(35).unconfirmed(), "The performance mode";
        zero_points: [u8; 2] = at(36).unconfirmed(), "The zero points of uint8 operands (v2)";
        row_group: u8 = group(44).confirmed(&[1, 2, 3, 0xf]), "The groups of 32 rows used";
        column_group: u8 = group(45).confirmed(&[1, 3, 0xf]), "The groups of 32 columns used";
        bus: u8 = at(46).hex(), "The bus selected (v2); no effect on values";
        background: u8 = at(12).unconfirmed(), "Background transpose (v4); affects only scheduling";
        tagged: bool = at(47).unconfirmed(), "Each element holds a weight and its sparsity tag (v4)";
        flags: u8 = at(47).bits(1, 7).hex(), "Further flags, with a seed mode among them (v4)";
    }

    /// Matmul on v2 to v4.
    Matmul {
        dst: Pattern<3> = operand(48), "The results, in PSUM";
        src: Pattern<3> = operand(16), "The moving operand";
        dtype: Dtype = dtype(32), "The type of the moving operand";
        dst_type: Dtype = at(40).confirmed(&[0, Dtype::FP32.0]), "The type of the results; none means fp32";
        rows: u8 = lanes(38), "K: the partitions read";
        columns: u8 = lanes(39), "M: the partitions written";
        first: bool = at(43).bit(0), "Opens a group: clears the written marks of the zero region";
        last: bool = at(43).bit(1), "Closes a group";
        onto: bool = at(43).bit(2).unconfirmed(), "Opens a group that adds to what PSUM holds (v4)";
        zero_region: u8 = at(47).unconfirmed(), "The zero region spans 2 to this power of banks";
        fp32_mode: Fp32Mode = at(33), "The parts of an fp32 element that are multiplied";
        transpose: bool = at(34), "Transpose mode (v3 on)";
        performance: PerformanceMode = at(35).unconfirmed(), "The performance mode";
        zero_points: [u8; 2] = at(36).unconfirmed(), "The zero points of uint8 operands (v2)";
        row_group: u8 = group(44), "The groups of 32 rows used";
        column_group: u8 = group(45), "The groups of 32 columns used";
        bus: u8 = at(46).hex(), "The bus selected (v2); no effect on values";
        flags: u8 = at(42).hex(), "Further flags, with a seed mode among them (v4)";
    }

    /// LdTags.
    LdTags {
        src: Pattern<3> = operand(16), "Words of four tags each";
        dtype: Dtype = dtype(32).or_type(Dtype::U16), "The type of the words";
        rows: u8 = lanes(38), "K: the partitions read";
        columns: u8 = lanes(39), "M: four times the number of words";
        forced_bits: u8 = at(33), "Bits that are set in every tag";
        row_group: u8 = group(44), "The groups of 32 rows used";
        column_group: u8 = group(45), "The groups of 32 columns used";
        physical_rows: bool = at(46), "Active rows are physical, not logical";
    }

    /// MatmulSparse.
    MatmulSparse {
        dst: Pattern<3> = operand(48), "The results, in PSUM";
        src: Pattern<4> = operand(12), "The moving operand; dimension 3 runs over the values that a tag can pick";
        dtype: Dtype = dtype(32), "The type of the moving operand";
        dst_type: Dtype = at(34), "The type of the results; none means fp32";
        rows: u8 = lanes(38), "K: the partitions read";
        columns: u8 = lanes(39), "M: the partitions written";
        fp32_mode: Fp32Mode = at(33), "The parts of an fp32 element that are multiplied";
        performance: PerformanceMode = at(35), "The performance mode";
        first: bool = at(43).bit(0), "Opens a group";
        last: bool = at(43).bit(1), "Closes a group";
        onto: bool = at(43).bit(2), "Opens a group that adds to what PSUM holds (v4)";
        physical_rows: bool = at(46), "Active rows are physical, not logical";
        zero_region: u8 = at(47), "The zero region spans 2 to this power of banks";
        row_group: u8 = group(44), "The groups of 32 rows used";
        column_group: u8 = group(45), "The groups of 32 columns used";
    }

    /// PeManageSeed.
    PeManageSeed {
        mode: SeedMode = at(33).required(), "Whether the state is loaded or saved";
        dst: Pattern<2> = operand(36).optional(), "For a save: where the state goes, in PSUM";
        src: Pattern<2> = operand(12).optional(), "For a load: the state, in SBUF";
        identity: Pattern<1> = operand(24).optional(), "An identity matrix that carries the state through the array";
        identity_type: Dtype = at(32).or_type(Dtype::BF16), "The type of that matrix";
        rows: u8 = at(34).or(16), "Always 16";
        columns: u8 = lanes(35), "Always 128";
    }

    /// LdweightsMX.
    LdweightsMx {
        src: MxPattern = operand(16), "The weights and their scales";
        dtype: Dtype = dtype(32).microscaled(), "The type of the weights";
        rows: u8 = lanes(38), "K: the partitions read";
        columns: u8 = lanes(39), "M: the quads in each partition";
        row_group: u8 = group(44), "The groups of 32 rows used";
        column_group: u8 = group(45), "Always 0xf";
    }

    /// MatmulMX.
    MatmulMx {
        dst: Pattern<3> = operand(48), "The results, in PSUM";
        src: MxPattern = operand(16), "The moving operand and its scales";
        dtype: Dtype = dtype(32).microscaled(), "The type of the moving operand";
        dst_type: Dtype = at(40), "The type of the results; none means fp32";
        rows: u8 = lanes(38), "K: the partitions read";
        columns: u8 = lanes(39), "M: the partitions written";
        first: bool = at(43).bit(0), "Opens a group";
        last: bool = at(43).bit(1), "Closes a group";
        onto: bool = at(43).bit(2), "Opens a group that adds to what PSUM holds";
        zero_region: u8 = at(47), "The zero region spans 2 to this power of banks";
        row_group: u8 = group(44), "The groups of 32 rows used";
        column_group: u8 = group(45), "Always 0xf";
    }

    /// ConvLutLoad, and the decoding of compressed tensors that shares its opcode.
    ConvLutLoad {
        src: Pattern<2> = operand(16), "The 16 entries for each row";
        dtype: Dtype = dtype(32).or_type(Dtype::U16), "The storage size of an entry";
        table_type: Dtype = at(47), "The type of the table; a CPTC type selects decoding on Pool";
        rows: u8 = lanes(38), "Always 128";
        columns: u8 = lanes(39), "Always 128";
        constants: [u16; 2] = at(40), "Always 0";
        row_group: u8 = group(44), "Always 0xf";
        column_group: u8 = group(45), "Always 0xf";
        block_size: u8 = at(46), "Always 0";
    }

    /// Ldweights on v5.
    LdweightsV5 {
        src: Pattern<3> = operand(16), "The weights: a pattern, the indirect form or the MX form";
        dtype: Dtype = dtype(32), "The type of the weights";
        rows: u8 = lanes(34), "K: the partitions read";
        columns: u8 = lanes(35), "M: the columns filled; 0 means 256";
        fp32_mode: Fp32Mode = at(33), "The parts of an fp32 weight that are loaded";
        tile_size: u8 = at(36).hex(), "The tile's rows and columns; the packing is not public";
        row_tile: u8 = at(37).low(), "Which half of the rows";
        column_tile: u8 = at(37).high(), "Which half of the columns";
        transpose: bool = at(38).bit(0), "Transpose mode";
        scalar_mode: u8 = at(38).bits(1, 2), "The scalar mode; its meaning is not public";
        seed_mode: SeedMode = at(38).bits(3, 2), "What happens to the stochastic-rounding state";
        forward: bool = at(38).bit(5), "Columns are filled from the first, not from the last";
        mx_mode: MxMode = at(39), "The arrangement of an MX operand";
    }

    /// Matmul on v5.
    MatmulV5 {
        dst: Pattern<3> = operand(48), "The results";
        src: Pattern<3> = operand(16), "The moving operand: a pattern, the indirect form or the MX form";
        dtype: Dtype = dtype(32), "The type of the moving operand";
        dst_type: Dtype = at(34), "The type of the results; none means fp32";
        rows: u8 = lanes(35), "K: the partitions read";
        columns: u8 = lanes(36), "M: the columns used; 0 means 256";
        accumulate: bool = at(39).bit(4), "Adds to the destination";
        fp32_mode: Fp32Mode = at(33), "The parts of an fp32 element that are multiplied";
        tile_size: u8 = at(37).hex(), "The tile's rows and columns; the packing is not public";
        row_tile: u8 = at(38).low(), "Which half of the rows";
        column_tile: u8 = at(38).high(), "Which half of the columns";
        transpose: bool = at(39).bit(5), "Transpose mode";
        scalar_mode: u8 = at(39).bits(0, 2), "The scalar mode; its meaning is not public";
        seed_mode: SeedMode = at(39).bits(2, 2), "What happens to the stochastic-rounding state";
        mx_mode: MxMode = at(40), "The arrangement of an MX operand";
    }
}
