//! Proves that a loop whose variables change will still not end for a given number of laps.
//!
//! Each value is the same in every lap, or a counter, or unknown. A counter is made by adding and
//! subtracting alone, so four laps tell all its values. The loop goes on as long as its addresses
//! and branches depend only on what is the same, and on the signs of counters that keep them.

use std::collections::{HashMap, HashSet};

/// Registers have addresses from here on, where no memory lies.
pub const REGISTERS: u64 = 1 << 63;
/// Three laps fix a polynomial of the second degree, and the fourth shows that it holds.
const LAPS: usize = 4;
/// How often the steps of a lap are gone through, for a change to spread to all that it can.
const MAX_PASSES: usize = 8;

/// One instruction, as it ran once.
pub struct Step {
    pub place: u64,
    pub reads: Vec<Read>,
    pub writes: Vec<Write>,
    /// It only copies, adds or subtracts.
    pub is_linear: bool,
    /// The exact number that sets its flags, and the bytes that hold it.
    pub sum: Option<(i128, usize)>,
}

pub struct Read {
    pub address: u64,
    pub size: usize,
    pub value: Option<i128>,
    /// It decides an address or what runs next.
    pub steers: bool,
}

pub struct Write {
    pub address: u64,
    pub size: usize,
    /// How many of the bytes hold the result.
    pub width: usize,
    /// A flag that keeps its value while the sum and its terms keep their signs.
    pub is_sign: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Same,
    Counter,
    Unknown,
}

#[derive(Clone, Copy, PartialEq)]
enum Byte {
    Same,
    Counter { offset: usize, width: usize },
    Unknown,
}

/// The length of the shortest lap that the steps repeat from first to last, if they do so often enough.
fn lap(steps: &[Step]) -> Option<usize> {
    (1..=steps.len() / LAPS).find(|&lap| steps.iter().zip(&steps[lap..]).all(|(one, next)| one.place == next.place))
}

/// Whether no thread writes memory that another reads.
pub fn are_apart(threads: &[Vec<Step>]) -> bool {
    let memory = |address: u64, size: usize| (address..).take(size).filter(|&address| address < REGISTERS);
    threads.iter().enumerate().all(|(index, steps)| {
        let writes = steps.iter().flat_map(|step| &step.writes);
        let written: HashSet<u64> = writes.flat_map(|write| memory(write.address, write.size)).collect();
        let others = threads[..index].iter().chain(&threads[index + 1..]).flatten().flat_map(|step| &step.reads);
        !others.flat_map(|read| memory(read.address, read.size)).any(|address| written.contains(&address))
    })
}

/// Whether the steps are laps of a loop that goes on for so many instructions.
pub fn lasts(steps: &[Step], instructions: u128) -> bool {
    let Some(lap) = lap(steps) else { return false };
    let laps = (instructions / lap as u128).try_into().unwrap_or(i64::MAX);
    let mut bytes = HashMap::new();
    for _ in 0..MAX_PASSES {
        let before = bytes.clone();
        let runs = (0..lap).map(|index| std::array::from_fn(|number| &steps[number * lap + index]));
        let strays = runs.filter(|&runs| !follow(runs, &mut bytes, laps)).count();
        if bytes == before {
            return strays == 0;
        }
    }
    false
}

/// Notes what one instruction writes. False if it might do something else in a later lap.
fn follow(runs: [&Step; LAPS], bytes: &mut HashMap<u64, Byte>, laps: i64) -> bool {
    let step = runs[0];
    let (mut input, mut stays) = (Kind::Same, true);
    for (index, read) in step.reads.iter().enumerate() {
        let kind = kind(read, runs.map(|run| run.reads[index].value), bytes, laps);
        stays &= kind == Kind::Same || !read.steers;
        input = input.max(kind);
    }
    let sums = runs.map(|run| run.sum.map_or(0, |(sum, _)| sum));
    let keeps_signs = input == Kind::Counter && step.sum.is_some_and(|(_, size)| keeps_sign(sums, size, laps));
    for write in &step.writes {
        let byte = |offset: usize| match input {
            Kind::Same => Byte::Same,
            Kind::Counter if write.is_sign && keeps_signs => Byte::Same,
            Kind::Counter if step.is_linear && offset < write.width => Byte::Counter { offset, width: write.width },
            _ => Byte::Unknown,
        };
        bytes.extend((0..write.size).map(|offset| (write.address + offset as u64, byte(offset))));
    }
    stays
}

fn kind(read: &Read, values: [Option<i128>; LAPS], bytes: &HashMap<u64, Byte>, laps: i64) -> Kind {
    let held = || (0..read.size).map(|offset| bytes.get(&(read.address + offset as u64)).copied());
    if read.value.is_none() {
        return if held().all(|byte| byte == Some(Byte::Same)) { Kind::Same } else { Kind::Unknown };
    }
    let values = values.map(Option::unwrap_or_default);
    // The low bytes of a counter are one too. So may be what no step has written yet: the next pass tells.
    let may_count = match bytes.get(&read.address) {
        Some(&Byte::Counter { width, .. }) => {
            held().enumerate().all(|(offset, byte)| byte == Some(Byte::Counter { offset, width }))
        }
        _ => held().all(|byte| byte.is_none()),
    };
    let is_constant = values.iter().all(|&value| value == values[0]);
    if is_constant && (may_count || held().flatten().all(|byte| byte == Byte::Same)) {
        Kind::Same
    } else if may_count && keeps_sign(values, read.size, laps) {
        Kind::Counter
    } else {
        Kind::Unknown
    }
}

/// Whether a series that begins so moves one way, and neither reaches zero nor outgrows its bytes.
fn keeps_sign([first, second, third, fourth]: [i128; LAPS], size: usize, laps: i64) -> bool {
    let (speed, gain, laps) = (second - first, third - 2 * second + first, i128::from(laps));
    let last = first.saturating_add(speed.saturating_mul(laps)).saturating_add(gain.saturating_mul(laps * laps / 2));
    let fits = |value: i128| value.unsigned_abs() < 1 << (8 * size.min(8) - 1);
    fourth - 2 * third + second == gain
        && speed.signum() * gain.signum() >= 0
        && last.signum() == first.signum()
        && fits(first)
        && fits(last)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_series_keeps_its_sign_until_it_reaches_zero_or_wraps() {
        assert!(keeps_sign([5, 6, 7, 8], 4, 1 << 30));
        assert!(!keeps_sign([5, 6, 7, 8], 4, 1 << 31));
        assert!(keeps_sign([-100, -99, -98, -97], 8, 99));
        assert!(!keeps_sign([-100, -99, -98, -97], 8, 100));
        assert!(keeps_sign([1, 3, 6, 10], 8, 1 << 31));
        assert!(!keeps_sign([1, 3, 6, 10], 8, i64::MAX));
        assert!(!keeps_sign([1, 2, 4, 8], 8, 10));
        assert!(!keeps_sign([9, 4, 1, 0], 8, 10));
    }
}
