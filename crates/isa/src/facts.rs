//! The classes into which the table sorts its instructions.

/// How an instruction's time is worked out. The profiler has a rule and figures for each class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Timing {
    /// Hadal does not run it, so it has no time.
    Unmodelled,
    /// The loader removes it.
    Free,
    /// The sequencer only waits, updates or changes its mode.
    Signal,
    /// The sequencer computes in its registers.
    Register,
    /// Any other work of the sequencer, which is taken to last as long as that.
    Control,
    /// The sequencer reads memory.
    ScalarLoad,
    /// The sequencer writes memory.
    ScalarStore,
    /// It starts a static transfer.
    Trigger,
    /// It generates the descriptors of a transfer.
    Descriptors,
    /// It goes down its engine's pipeline without data.
    Pipeline,
    /// It fills PE's array.
    ArrayLoad,
    /// It streams an operand through PE's array.
    Product,
    /// It loads activation tables.
    TableLoad,
    /// It looks each element up in those tables.
    Activation,
    /// It has one tensor, and DVE's fast modes for contiguous operands.
    Copy,
    /// It writes a constant: as fast as a copy on DVE, and as a ramp on POOL.
    Fill,
    /// POOL makes each element from its position.
    Ramp,
    /// It combines two tensors, and has a fast mode for 16-bit types.
    TwoTensors,
    /// It folds a tensor, and has a fast mode for 16-bit types.
    Reduce,
    /// It folds two bf16 elements in each cycle.
    ReduceBf16,
    /// It takes several cycles for each element's reciprocal.
    Reciprocal,
    /// Each element waits for the one before it.
    Scan,
    /// It merges triples of statistics.
    Aggregate,
    /// It takes four elements in each cycle.
    FourPerCycle,
    /// POOL takes four cycles for each candidate, and one for each result.
    TopK,
    /// AWS documents one element in each cycle.
    Stream,
    /// No rate is public, so it is taken to be that of [`Self::Stream`].
    LikeStream,
}

impl Timing {
    /// Whether such an instruction only computes in SBUF, PSUM and its engine's datapath.
    pub fn is_computation(self) -> bool {
        use Timing::*;
        match self {
            Unmodelled | Free | Signal | Register | Control | ScalarLoad | ScalarStore | Trigger | Descriptors => false,
            Pipeline | ArrayLoad | Product | TableLoad | Activation | Copy | Fill | Ramp | TwoTensors | Reduce
            | ReduceBf16 | Reciprocal | Scan | Aggregate | FourPerCycle | TopK | Stream | LikeStream => true,
        }
    }
}

/// How NaNs and infinities come to be in an instruction's results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nans {
    /// It has no results, or they are not floats.
    NoFloats,
    /// Only from its operands, whose bits it moves.
    Moves,
    /// From its operands, or from a constant that it is given as a fill or a mask.
    Fills,
    /// Its arithmetic or its casts can make them. A transfer does so only if it casts or combines.
    Computes,
}

/// How an instruction overlaps the others of its engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    /// It can start before earlier ones have ended, and later ones can start before it has.
    Pipelined,
    /// Its own accesses are over before the next instruction starts. It does not wait for earlier ones.
    Synchronous,
    /// It waits until all earlier ones have ended.
    Drains,
}
