//! Linux.

pub mod confine;
pub mod files;
pub mod processes;
