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
