//! What a rank asks of the others when it starts a collective.

use std::fmt;

use hadal_numerics::Format;
use serde::{Deserialize, Serialize};

/// What a collective does. A block is one of as many equal parts as the group has members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum CollectiveKind {
    /// Each member gets the reduction of all sources.
    AllReduce,
    /// Each member gets its own block of that reduction.
    ReduceScatter,
    /// Each member gets all sources, one after another.
    AllGather,
    /// Each member gets its own block of every source.
    AllToAll,
    /// The same with parts whose sizes and places come from a table.
    AllToAllV,
    /// Each target gets the source of the rank that it is paired with.
    Permute,
    /// Each member gets the source of the one before it.
    RingPermute,
    /// Each member gets the reduction of the two sources of the one before it.
    RingPermuteReduce,
    /// Bytes go to one other rank.
    Send,
    /// Bytes come from one other rank.
    Receive,
}

impl CollectiveKind {
    /// Whether the source, and whether the destination, is as large as all members' blocks together where the other is
    /// one block.
    pub(crate) fn wholes(self) -> [bool; 2] {
        [self == Self::ReduceScatter, self == Self::AllGather]
    }
}

impl fmt::Display for CollectiveKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::AllReduce => "all-reduce",
            Self::ReduceScatter => "reduce-scatter",
            Self::AllGather => "all-gather",
            Self::AllToAll => "all-to-all",
            Self::AllToAllV => "variable all-to-all",
            Self::Permute => "permute",
            Self::RingPermute => "ring permute",
            Self::RingPermuteReduce => "reducing ring permute",
            Self::Send => "send",
            Self::Receive => "receive",
        })
    }
}

/// How a collective combines elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Reduction {
    Add,
    Max,
    Min,
}

impl fmt::Display for Reduction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(["add", "max", "min"][*self as usize])
    }
}

/// How the operands of a collective lie in SBUF.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InSbuf {
    /// The partitions of the source.
    pub partitions: u32,
    /// Blocks are ranges of partitions, and not of the free axis.
    pub by_partition: bool,
}

/// The bytes of a source and of its destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Sizes {
    pub source: u64,
    pub destination: u64,
}

/// One core's part in a collective, without its addresses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Collective {
    /// The operation.
    pub kind: CollectiveKind,
    /// `None` for a kind that only moves bytes.
    pub reduction: Option<Reduction>,
    /// The type of the elements.
    #[serde(with = "by_name")]
    pub format: Format,
    /// The stream, which runs its collectives one after another.
    pub stream: usize,
    /// The ring of a ring permute.
    pub channel: u16,
    /// `None` for operands in HBM.
    pub in_sbuf: Option<InSbuf>,
    /// One entry, or one for each buffer of a list. A send and a receive give their one size for both.
    pub sizes: Vec<Sizes>,
}

impl fmt::Display for Collective {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.kind)?;
        self.reduction.iter().try_for_each(|reduction| write!(f, " ({reduction})"))?;
        let counts = self.sizes.iter().map(|sizes| (sizes.source / self.format.bytes() as u64).to_string());
        match self.kind {
            _ if self.sizes.is_empty() => return Ok(()),
            CollectiveKind::Send | CollectiveKind::Receive => return write!(f, " of {} bytes", self.sizes[0].source),
            _ => write!(f, " of {} {}", Vec::from_iter(counts).join(" + "), self.format)?,
        }
        if let Some(InSbuf { partitions, by_partition }) = self.in_sbuf {
            write!(f, " on {partitions} partitions of SBUF")?;
            if self.kind.wholes() != [false; 2] {
                f.write_str(if by_partition { ", along the partitions" } else { ", along the free axis" })?;
            }
        }
        if self.channel == 0 { Ok(()) } else { write!(f, " on channel {}", self.channel) }
    }
}

/// A collective whose members have all arrived.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Meeting<'a> {
    /// The same on every member, and on no other collective of the run. A receive has that of its send.
    pub id: u64,
    /// This core's part in it.
    pub collective: &'a Collective,
    /// The ranks by position. For a permute they are the cycle that this rank is in, and for a send or a receive the
    /// sender and then the receiver.
    pub members: &'a [usize],
    /// If it is not `None`, core 0 has just done the operation for this core too, as the last step of this queue of
    /// its own. This core's step comes after that one, touches no memory, and only makes the update.
    pub follows: Option<usize>,
}

mod by_name {
    use hadal_numerics::Format;
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(format: &Format, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(format.name())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Format, D::Error> {
        Format::from_name(&String::deserialize(deserializer)?).ok_or_else(|| de::Error::custom("an unknown type"))
    }
}
