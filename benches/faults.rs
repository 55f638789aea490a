//! The end-to-end fault test at length: `cargo bench --bench faults [-- SEED]`.

// The benchmark uses only part of what the tests share.
#![allow(dead_code, unused_macros)]

#[macro_use]
#[path = "../tests/e2e/support.rs"]
mod support;
#[path = "../tests/e2e/faults.rs"]
mod faults;

use std::collections::BTreeMap;

fn main() {
    let seed = std::env::args().skip(1).find_map(|word| word.parse().ok()).unwrap_or(2);
    let mut counts: BTreeMap<_, usize> = BTreeMap::new();
    for outcome in faults::try_faults(seed, 50) {
        *counts.entry(outcome).or_default() += 1;
    }
    for ((fault, code), count) in &counts {
        println!("{count:>4} runs with the fault {fault:?} exited {code}");
    }
    println!("After all {}, the next run gave the verdicts of a clean one.", counts.values().sum::<usize>());
}
