//! The binary, run as users run it, with real compilers and test frameworks.

#[macro_use]
mod support;

mod catalogue;
mod changed;
mod config;
mod confinement;
mod copies;
mod docs;
mod endless;
mod equivalence;
mod examples;
mod false_kills;
mod faults;
mod gates;
mod large;
mod memory;
mod order;
mod own_rules;
mod processes;
mod ready_made;
mod reports;
mod runners;
mod stale;
mod switch;
mod true_kills;
mod warm;
