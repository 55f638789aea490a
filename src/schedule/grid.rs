//! Groups survivors for runs of the whole suite, in which only tests that do not reach them can still fail.

/// Larger groups fail too often, from mutants that are harmless apart.
const LARGEST: usize = 24;
/// How many sizes of square are tried.
const TRIES: usize = 8;

/// Each survivor is in two groups and no two share both, so none can hide another. `split` divides
/// a group whose mutants cannot all be on at once; a larger square needs less of that.
pub fn groups(survivors: &[usize], split: impl Fn(&[usize]) -> Vec<Vec<usize>>) -> Vec<Vec<usize>> {
    let least = (survivors.len().saturating_sub(1).isqrt() + 1).max(survivors.len().div_ceil(LARGEST));
    let sides = std::iter::successors(Some(least), |side| Some(side + side / 4 + 1)).take(TRIES);
    let grouped = |side| rows_and_columns(survivors, side).iter().flat_map(|group| split(group)).collect();
    sides.map(grouped).min_by_key(Vec::len).unwrap_or_default()
}

/// Those that are next to each other in `survivors` are kept apart.
fn rows_and_columns(survivors: &[usize], side: usize) -> Vec<Vec<usize>> {
    let mut groups = vec![Vec::new(); 2 * side];
    for (position, &survivor) in survivors.iter().enumerate() {
        groups[position % side].push(survivor);
        groups[side + (position + position / side) % side].push(survivor);
    }
    groups.retain(|group| !group.is_empty());
    groups
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn each_survivor_is_in_two_groups_and_no_two_meet_twice() {
        for count in (0..40).chain([577, 1000]) {
            let groups = groups(&(0..count).collect::<Vec<_>>(), |group| vec![group.to_vec()]);
            let (mut seats, mut pairs) = (vec![0; count], HashSet::new());
            for group in &groups {
                assert!(group.len() <= LARGEST + 1);
                for (position, &one) in group.iter().enumerate() {
                    seats[one] += 1;
                    assert!(group[..position].iter().all(|&other| pairs.insert((one, other))), "{count}");
                }
            }
            assert!(seats.iter().all(|&seats| seats == 2));
        }
    }
}
