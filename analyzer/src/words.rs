//! Figures as a person reads them.

use itertools::Itertools;
use tracecap_schemas::ranges;

/// Up to three significant digits, with the unit that suits.
fn scaled(value: f64, units: &[(f64, &str)]) -> String {
    let (size, unit) = units.iter().rev().find(|(size, _)| value >= *size * 0.9995).unwrap_or(&units[0]);
    let value = value / size;
    let decimals = if value >= 99.95 || *size == 1.0 { 0 } else { 1 + usize::from(value < 9.995) };
    format!("{value:.decimals$} {unit}")
}

pub fn seconds(ns: f64) -> String {
    let long = if ns < 120e9 { &[][..] } else { &[(60e9, "min"), (3600e9, "h")] };
    scaled(ns, &[&[(1.0, "ns"), (1e3, "us"), (1e6, "ms"), (1e9, "s")], long].concat())
}

pub fn bytes(bytes: f64) -> String {
    scaled(bytes, &[(1.0, "B"), (1e3, "kB"), (1e6, "MB"), (1e9, "GB"), (1e12, "TB")])
}

/// How many classes of sizes there are, each four times as wide as the one before.
pub const SIZE_CLASSES: usize = 16;

#[inline]
pub fn size_index(bytes: i64) -> usize {
    ((bytes.max(1) as u64).next_power_of_two().ilog2().div_ceil(2) as usize).min(SIZE_CLASSES - 1)
}

/// As `up to 64 KiB`.
pub fn size_class(index: usize) -> String {
    let limit = |index: usize| format!("{} {}", 1 << (2 * index % 10), ["B", "KiB", "MiB", "GiB"][index / 5]);
    if index + 1 < SIZE_CLASSES {
        format!("up to {}", limit(index))
    } else {
        format!("over {}", limit(index - 1))
    }
}

pub fn percent(share: f64) -> String {
    let decimals = usize::from(share > 0.0 && share < 0.0095);
    format!("{:.decimals$}%", share * 100.0)
}

/// As `1 rank` or `1,024 ranks`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let digits = number.try_into().unwrap_or(0).to_string();
    let grouped = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",");
    let plural = if noun.ends_with('s') { "es" } else { "s" };
    format!("{grouped} {noun}{}", if digits == "1" { "" } else { plural })
}

/// As `rank 7` or `CPUs 0-3,8`. A long list is cut.
pub fn numbered(noun: &str, numbers: impl IntoIterator<Item = i32>) -> String {
    let numbers: Vec<_> = numbers.into_iter().sorted().dedup().collect();
    let list = ranges::format(numbers.iter().copied());
    match (numbers.len(), list.match_indices(',').nth(5)) {
        (0, _) => format!("no {noun}"),
        (1, _) => format!("{noun} {list}"),
        (_, None) => format!("{noun}s {list}"),
        (all, Some((at, _))) => format!("{} ({},...)", count(all, noun), &list[..at]),
    }
}

pub fn ranks(ranks: impl IntoIterator<Item = i32>) -> String {
    numbered("rank", ranks)
}

/// As `n1, n2, n3 and 5 more`.
pub fn some_of(names: &[impl std::fmt::Display]) -> String {
    match names.len() {
        ..=4 => names.iter().join(", "),
        all => format!("{} and {} more", names[..3].iter().join(", "), all - 3),
    }
}

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// A string constant in SQL.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_well() {
        let times = [0.0, 999.0, 1234.0, 999_900.0, 12.44e9, 90e9, 300e9, 7200e9].map(seconds);
        assert_eq!(times, ["0 ns", "999 ns", "1.23 us", "1.00 ms", "12.4 s", "90.0 s", "5.00 min", "2.00 h"]);
        assert_eq!([count(1, "rank"), count(1024, "process")], ["1 rank", "1,024 processes"]);
        let classes = [0, 5, 65536, 65537, i64::MAX].map(|bytes| size_class(size_index(bytes)));
        assert_eq!(classes, ["up to 1 B", "up to 16 B", "up to 64 KiB", "up to 256 KiB", "over 256 MiB"]);
        assert_eq!([ranks([7]), ranks([2, 1, 5])], ["rank 7", "ranks 1-2,5"]);
        assert_eq!(ranks((0..40).step_by(2)), "20 ranks (0,2,4,6,8,10,...)");
        assert_eq!([percent(0.002), percent(0.304), percent(0.0)], ["0.2%", "30%", "0%"]);
    }
}
