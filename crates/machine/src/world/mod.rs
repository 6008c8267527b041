//! Several ranks: the world that runs them, matches their collectives and moves their bytes.

pub mod link;
pub mod mail;
pub mod matching;
pub mod meeting;
pub mod member;
pub mod movement;
pub mod ranks;
pub mod routes;
pub mod status;
pub mod verdict;
