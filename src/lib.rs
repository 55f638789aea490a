//! Mutation testing for C, C++, R, PHP and Rust.
//!
//! A run is a pipeline: settings, discover, select, prepare, judge, explain, report. `docs/architecture.md`
//! says which module does what. The command line is the stable interface; this library is not.

pub mod cli;
pub mod config;
pub mod discover;
pub mod engine;
pub mod execute;
pub mod explain;
pub mod framework;
pub mod instrument;
pub mod language;
pub mod mutant;
pub mod observe;
pub mod process;
pub mod project;
pub mod report;
pub mod rule;
pub mod sandbox;
pub mod select;
pub mod session;
pub mod source;
pub mod store;
