//! The instructions that describe transfers and put them on queues.

pub mod address_list;
pub mod blocks;
pub mod descriptor;
pub mod generated;
pub mod indexed;
pub mod request;
