//! What a `def.json` says of other ranks.

use serde::Deserialize;
use serde_json::{Value, json};

/// The groups, pairs and streams that a core's collectives name by number. They are kept as the file has them; whether
/// they suit a number of ranks is for the machine to say.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Keys")]
pub struct Collectives {
    /// The rank at `[set][group][position]`. A set that lists no rank stands for one group of all ranks.
    pub replica_groups: Vec<Vec<Vec<u32>>>,
    /// The source rank and the target rank at `[set][pair]`, for permutes.
    pub src_target_pairs: Vec<Vec<[u32; 2]>>,
    /// The number of streams; 0 if the file gives none.
    pub streams: u32,
}

#[derive(Deserialize)]
struct Keys {
    replica_groups: Option<Vec<Vec<Vec<u32>>>>,
    src_target_pairs: Option<Vec<Vec<[u32; 2]>>>,
    cc_streams: Option<Streams>,
}

#[derive(Deserialize)]
struct Streams {
    #[serde(default)]
    num_streams: u32,
}

impl From<Keys> for Collectives {
    fn from(keys: Keys) -> Self {
        Self {
            replica_groups: keys.replica_groups.unwrap_or_default(),
            src_target_pairs: keys.src_target_pairs.unwrap_or_default(),
            streams: keys.cc_streams.map_or(0, |streams| streams.num_streams),
        }
    }
}

impl Collectives {
    /// The highest rank that a group or a pair lists.
    pub fn highest_rank(&self) -> Option<u32> {
        let grouped = self.replica_groups.iter().flatten().flatten();
        grouped.chain(self.src_target_pairs.iter().flatten().flatten()).copied().max()
    }

    pub(crate) fn write(&self, definition: &mut Value) {
        if *self != Self::default() {
            definition["replica_groups"] = json!(self.replica_groups);
            definition["src_target_pairs"] = json!(self.src_target_pairs);
            definition["cc_streams"] = json!({"num_streams": self.streams});
        }
    }
}
