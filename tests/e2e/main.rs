//! The binary, run as users run it, with real compilers and test frameworks.

#[macro_use]
mod support;

mod c;
mod cargo_projects;
mod catalogue;
mod changed;
mod config;
mod confinement;
mod constants;
mod copies;
mod docs;
mod equivalence;
mod examples;
mod false_kills;
mod faults;
mod findings;
mod flaky;
mod fork;
mod gates;
mod large;
mod memory;
mod native;
mod order;
mod own_rules;
mod php_projects;
mod portable;
mod processes;
mod r_projects;
mod reading;
mod ready_made;
mod reports;
mod runners;
mod small_change;
mod stale;
mod state;
mod switch;
mod timeouts;
mod true_kills;
mod watch;
