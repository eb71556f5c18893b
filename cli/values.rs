//! Options' values, as people type them.

use std::ops::RangeInclusive;
use std::time::Duration;
use tracecap_collector::agent::Settings;

#[derive(Clone)]
pub struct Ranks(pub Vec<RangeInclusive<i32>>);

/// The group that may read, if any.
#[derive(Clone)]
pub struct Sharing(pub Option<u32>);

/// A bare number is seconds. `M` is minutes too: nobody traces for months.
pub fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_lowercase();
    // The library refuses fractions that do not come out in whole nanoseconds.
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let unit = humantime::parse_duration(&format!("1{}", if unit.is_empty() { "s" } else { unit }));
    let parsed = match (number.trim().parse::<f64>(), unit) {
        (Ok(number), Ok(unit)) => Duration::try_from_secs_f64(number * unit.as_secs_f64()).ok(),
        _ => humantime::parse_duration(&text).ok(),
    };
    parsed.ok_or_else(|| "expected a time such as 500ms, 90s or 1.5m".into())
}

pub fn ranks(text: &str) -> Result<Ranks, &'static str> {
    let ranges = tracecap_schemas::ranges::parse(text).filter(|ranges| !ranges.is_empty());
    ranges.map(Ranks).ok_or("expected ranks such as 3 or 0-7,12")
}

pub fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim().parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("expected a percentage from 0 to 100")
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    duration(text)
        .and_then(|time| if time.is_zero() { Err("it must be longer than zero".into()) } else { Ok(time) })
}

pub fn size(text: &str) -> Result<u64, &'static str> {
    let size =
        text.trim().parse::<bytesize::ByteSize>().map_err(|_| "expected a size such as 500M or 20G")?;
    Some(size.as_u64())
        .filter(|&bytes| bytes >= 1_000_000)
        .ok_or("the least is 1M; give a unit, as in 500M or 20G")
}

pub fn group(text: &str) -> Result<Sharing, String> {
    let id = |name| tracecap_collector::launch::group_id(name).map(Some).map_err(|error| error.to_string());
    Ok(Sharing(match text.trim().to_lowercase().as_str() {
        "" | "0" | "no" | "false" | "off" => None,
        "1" | "yes" | "true" | "on" => id(None)?,
        _ => id(Some(text.trim()))?,
    }))
}

/// Without a port, any free one.
pub fn address(text: &str) -> Result<std::net::SocketAddr, &'static str> {
    let text = text.trim();
    text.parse()
        .or_else(|_| text.parse::<std::net::IpAddr>().map(|ip| (ip, 0).into()))
        .map_err(|_| "expected an address such as 0.0.0.0 or 10.1.2.3:7000")
}

pub fn settings(text: &str) -> Result<Settings, &'static str> {
    Settings::decode(text).ok_or("only tracecap itself calls this")
}

#[cfg(test)]
mod tests {
    #[test]
    fn times_are_read_as_people_type_them() {
        for text in ["90", "90s", "1.5m", "1.5M", " 1m 30s ", "90000ms", "1.5 min", "90.0000000001s"] {
            assert_eq!(super::duration(text).map(|time| time.as_secs_f64()), Ok(90.0), "{text}");
        }
        for text in ["", "-1", "soon", "nan", "1e99"] {
            assert!(super::duration(text).is_err(), "{text}");
        }
    }
}
