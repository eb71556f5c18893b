//! Lists of ranks or CPUs, written as `0-3,8`.

use itertools::Itertools;

pub fn format(numbers: impl IntoIterator<Item = i32>) -> String {
    let runs = numbers.into_iter().sorted().dedup().map(|number| (number, number));
    runs.coalesce(|a, b| if a.1 + 1 == b.0 { Ok((a.0, b.1)) } else { Err((a, b)) })
        .map(|(first, last)| if first == last { first.to_string() } else { format!("{first}-{last}") })
        .join(",")
}

pub fn parse(list: &str) -> Option<Vec<std::ops::RangeInclusive<i32>>> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.trim().parse().ok()?..=last.trim().parse().ok()?).filter(|range| !range.is_empty())
    };
    list.split(',').filter(|item| !item.trim().is_empty()).map(range).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn lists_round_trip() {
        assert_eq!(super::format([8, 1, 0, 2, 2, 10, 11]), "0-2,8,10-11");
        assert_eq!(super::parse("0-2, 8,"), Some(vec![0..=2, 8..=8]));
        assert_eq!(super::parse("3-1"), None);
        assert_eq!(super::parse("-1"), None);
    }
}
