//! Repeated measurements.

/// Sorted.
pub struct Spread(Vec<f64>);

impl Spread {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        Self(values)
    }

    pub fn median(&self) -> f64 {
        self.0[self.0.len() / 2]
    }
}

impl std::fmt::Display for Spread {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let decimals = out.precision().unwrap_or(1);
        write!(
            out,
            "{:.decimals$} ({:.decimals$} to {:.decimals$})",
            self.median(),
            self.0[0],
            self.0[self.0.len() - 1]
        )
    }
}

/// The number after `name` in a program's output.
pub fn figure(output: &[u8], name: &str) -> f64 {
    let output = crate::support::text(output);
    let number = output.split_once(name).and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
    number.unwrap_or_else(|| panic!("no {name} in {output}"))
}

pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = std::time::Instant::now();
    work();
    start.elapsed().as_secs_f64()
}
