//! Layouts of the activation engine.

use crate::field::*;
use crate::*;

layouts! {
    /// Activate.
    Activate {
        function: Function = at(35).required(), "The function, which the loaded set must have";
        dst: Pattern<3> = tensor(48), "The results";
        src: Pattern<3> = tensor(16), "The input";
        src_type: Dtype = dtype(32).low(), "The type of the input";
        dst_type: Dtype = dtype(33), "The type of the results";
        lanes: u8 = lanes(34), "The partitions used";
        scale: Scalar = scalar(36, 13).or(ONE), "Multiplies the input";
        bias: Scalar = scalar(40, 15).exchanged(), "Is added after the scale";
        bias_type: Dtype = at(32).high().or_type(Dtype::FP32), "The type of a bias in memory";
        alpha: Scalar = scalar(44, 12), "The negative slope of parametric relu";
        accumulator: Accumulator = at(14).confirmed(&[0, 2, 3]), "Whether the results are summed";
    }

    /// ActivateQuantize.
    ActivateQuantize {
        function: Function = at(35).required(), "The function, which the loaded set must have";
        dst: Pattern<3> = tensor(48), "The results";
        src: Pattern<3> = tensor(16), "The input";
        scale: f32 = at(36).or(ONE), "Multiplies the input";
        bias: u32 = at(40).address().required(), "Where each lane's bias is";
        factor: f32 = at(12).or(ONE), "Multiplies the function's value";
        zero_point: f32 = at(44), "Is added last";
        src_type: Dtype = dtype(32).low(), "The type of the input";
        dst_type: Dtype = dtype(33), "The type of the results";
        bias_type: Dtype = at(32).high().or_type(Dtype::FP32), "The type of the bias";
        lanes: u8 = lanes(34), "The partitions used";
    }

    /// Activate2.
    Activate2 {
        function: Function = at(35).required(), "The function, which the loaded set must have";
        dst: Pattern<2> = tensor(48), "The results";
        src: Pattern<2> = tensor(12), "The input";
        op0: AluOp = at(29), "The first operation before the function";
        imm0: Scalar = scalar(36, 25), "Its scalar";
        op1: AluOp = at(30), "The second operation";
        imm1: Scalar = scalar(40, 27), "Its scalar";
        swap0: bool = at(60).bit(0), "Exchanges the operands of op0";
        swap1: bool = at(60).bit(1), "Exchanges the operands of op1";
        alpha: Scalar = scalar(44, 24), "The negative slope of parametric relu";
        scalar_type: Dtype = at(28).or_type(Dtype::FP32), "The type of the scalars";
        src_type: Dtype = dtype(32), "The type of the input";
        dst_type: Dtype = dtype(33), "The type of the results";
        lanes: u8 = lanes(34), "The partitions used";
        accumulator: Accumulator = at(26), "Whether the results are folded";
        reduce: AluOp = at(31), "The operation that folds them";
    }

    /// The load of a set of activation tables.
    TableLoad {
        set: u8 = at(35).symbol(Symbol::TableSet).required(), "The set's position in the engine's list";
    }

    /// The read of an engine's accumulator.
    ReadAccumulator {
        dst: Pattern<1> = tensor(44).elements(28), "One value for each lane";
        dtype: Dtype = dtype(32), "Its type";
        lanes: u8 = lanes(34), "The partitions used";
        negate: bool = at(33), "Writes the negated value (DVE)";
        count: u32 = at(28), "The number of elements of dst";
    }
}
