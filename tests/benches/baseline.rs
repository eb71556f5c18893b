//! How long a program takes without a fault, at a given speed of the CPUs.

use crate::scoreboard::Trial;
use crate::spread::median;
use crate::support::wall_s;
use itertools::Itertools;

/// A power law through healthy runs. It is Theil and Sen's fit, which a disturbed run does not move.
pub struct Baseline {
    exponent: f64,
    at_unit_speed_s: f64,
}

impl Baseline {
    pub fn through(healthy: &[&Trial]) -> Self {
        let slopes = healthy
            .iter()
            .tuple_combinations()
            .map(|(a, b)| (wall_s(&a.report) / wall_s(&b.report)).ln() / (a.speed / b.speed).ln());
        let exponent = median(slopes);
        let scaled = healthy.iter().map(|run| wall_s(&run.report) / run.speed.powf(exponent));
        Self { exponent, at_unit_speed_s: median(scaled) }
    }

    pub fn at(&self, speed: f64) -> f64 {
        self.at_unit_speed_s * speed.powf(self.exponent)
    }
}
