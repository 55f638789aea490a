//! macOS. This code is type-checked on Linux, and follows the headers and the source of Apple's XNU kernel.

pub mod confine;
pub mod files;
pub mod processes;
