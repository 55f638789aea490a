//! The binary, run as users run it, with real compilers and test frameworks.

#[macro_use]
mod support;

mod catalogue;
mod changed;
mod config;
mod copies;
mod docs;
mod endless;
mod equivalence;
mod examples;
mod false_kills;
mod gates;
mod memory;
mod order;
mod own_rules;
mod processes;
mod ready_made;
mod reports;
mod runners;
mod switch;
mod warm;
