//! A number for each cause.

use crate::causes::CAUSES;
use std::ops::{Add, Index, IndexMut, Sub};

/// Indexed like [`CAUSES`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PerCause(pub [f64; CAUSES.len()]);

impl PerCause {
    pub fn splat(value: f64) -> Self {
        Self([value; _])
    }

    #[inline]
    fn zip(self, other: Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        Self(std::array::from_fn(|cause| combine(self.0[cause], other.0[cause])))
    }

    #[inline]
    pub fn max(self, other: Self) -> Self {
        self.zip(other, |a, b| if a > b { a } else { b })
    }

    #[inline]
    pub fn min(self, other: Self) -> Self {
        self.zip(other, |a, b| if a < b { a } else { b })
    }

    pub fn sum(self) -> f64 {
        self.0.iter().sum()
    }
}

impl Add for PerCause {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, f64::add)
    }
}

impl Sub for PerCause {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        self.zip(other, f64::sub)
    }
}

impl Index<usize> for PerCause {
    type Output = f64;

    fn index(&self, cause: usize) -> &f64 {
        &self.0[cause]
    }
}

impl IndexMut<usize> for PerCause {
    fn index_mut(&mut self, cause: usize) -> &mut f64 {
        &mut self.0[cause]
    }
}
