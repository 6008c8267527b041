//! The protobuf messages of a debug file. Text is kept as bytes, so that one odd name does not cost a file its lines.

use bytes::Bytes;
use prost::Message;

#[derive(Message)]
pub(crate) struct File {
    /// The name of the file one level up.
    #[prost(bytes = "bytes", tag = "2")]
    pub parent: Bytes,
    /// Each is an encoded [`Record`]. They are decoded one at a time, as most of a record is not kept.
    #[prost(bytes = "bytes", repeated, tag = "3")]
    pub records: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "5")]
    pub paths: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "7")]
    pub kernels: Vec<Bytes>,
}

#[derive(Message)]
pub(crate) struct Record {
    #[prost(uint64, optional, tag = "1")]
    pub id: Option<u64>,
    #[prost(bytes = "bytes", tag = "2")]
    pub name: Bytes,
    /// Ids in the file one level up.
    #[prost(uint64, repeated, tag = "3")]
    pub parents: Vec<u64>,
    #[prost(message, repeated, tag = "7")]
    pub attributes: Vec<Attribute>,
    /// In the HLO level, the id of a frame of the [`StackFile`].
    #[prost(uint32, tag = "8")]
    pub frame: u32,
}

/// The Python stacks at which a framework made its operations.
#[derive(Message)]
pub(crate) struct StackFile {
    #[prost(message, optional, tag = "6")]
    pub index: Option<Stacks>,
}

/// An id is a position in one of these lists, counted from 1.
#[derive(Message)]
pub(crate) struct Stacks {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub files: Vec<Bytes>,
    #[prost(message, repeated, tag = "3")]
    pub places: Vec<Place>,
    #[prost(message, repeated, tag = "4")]
    pub frames: Vec<Frame>,
}

#[derive(Message)]
pub(crate) struct Place {
    #[prost(uint32, tag = "1")]
    pub file: u32,
    #[prost(uint32, tag = "3")]
    pub line: u32,
}

#[derive(Message)]
pub(crate) struct Frame {
    #[prost(uint32, tag = "1")]
    pub place: u32,
    #[prost(uint32, tag = "2")]
    pub parent: u32,
}

#[derive(Message)]
pub(crate) struct Attribute {
    #[prost(bytes = "bytes", tag = "1")]
    pub key: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
}

impl Record {
    pub fn attribute(&self, key: &str) -> Option<&str> {
        str::from_utf8(&self.attributes.iter().rfind(|attribute| attribute.key == key)?.value).ok()
    }
}
