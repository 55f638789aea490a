//! The Linux side of what differs by system: confinement, file events and processes.

pub mod confine;
pub mod files;
pub mod processes;
