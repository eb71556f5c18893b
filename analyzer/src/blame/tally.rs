//! A number for each cause that is cheap to copy, as paths are copied with every message.

use super::PerCause;
use crate::causes::OWN_WORK;
use std::rc::Rc;

/// Own work changes with every call. The other causes change rarely, so copies share them.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    own_work: f64,
    /// None where all are zero.
    others: Option<Rc<PerCause>>,
}

impl From<PerCause> for Tally {
    fn from(mut all: PerCause) -> Self {
        let own_work = std::mem::take(&mut all[OWN_WORK]);
        Self { own_work, others: (all != PerCause::default()).then(|| all.into()) }
    }
}

impl Tally {
    #[inline]
    pub fn of(&self, cause: usize) -> f64 {
        if cause == OWN_WORK {
            self.own_work
        } else {
            self.others.as_ref().map_or(0.0, |others| others[cause])
        }
    }

    #[inline]
    pub fn add(&mut self, cause: usize, ns: f64) {
        if cause == OWN_WORK {
            self.own_work += ns;
        } else if ns != 0.0 {
            Rc::make_mut(self.others.get_or_insert_default())[cause] += ns;
        }
    }

    pub fn all(&self) -> PerCause {
        let mut all = self.others();
        all[OWN_WORK] = self.own_work;
        all
    }

    fn others(&self) -> PerCause {
        self.others.as_deref().copied().unwrap_or_default()
    }

    #[inline]
    fn address(&self) -> Option<*const PerCause> {
        self.others.as_ref().map(Rc::as_ptr)
    }

    /// The lesser of two for each cause, after a margin has been added to each. One of the margins is zero.
    #[inline]
    fn keep_least(&mut self, own_margin: f64, other: &Self, other_margin: f64) {
        let (own, theirs) = (self.own_work + own_margin, other.own_work + other_margin);
        self.own_work = if own < theirs { own } else { theirs };
        if self.address() != other.address() {
            self.keep_least_of_others(own_margin, other, other_margin);
        }
    }

    #[inline(never)]
    fn keep_least_of_others(&mut self, own_margin: f64, other: &Self, other_margin: f64) {
        let (own, theirs) = (self.others(), other.others());
        let least = (own + PerCause::splat(own_margin)).min(theirs + PerCause::splat(other_margin));
        // Of two equal ones, all threads settle on the same.
        if least == theirs && (least != own || other.address() < self.address()) {
            self.others.clone_from(&other.others);
        } else if least != own {
            *Rc::make_mut(self.others.get_or_insert_default()) = least;
        }
    }
}

/// The last of several arrivals, and how much earlier that would be without each cause.
#[derive(Clone)]
pub struct Shifted {
    pub at: i64,
    pub ahead: Tally,
}

impl Shifted {
    #[inline]
    pub fn include(last: &mut Option<Self>, at: i64, ahead: &Tally) {
        match last {
            Some(last) => join(&mut last.at, &mut last.ahead, at, ahead),
            None => *last = Some(Self { at, ahead: ahead.clone() }),
        }
    }
}

/// Makes the first arrival the last of the two.
#[inline]
pub fn join(at: &mut i64, ahead: &mut Tally, other_at: i64, other_ahead: &Tally) {
    let last = other_at.max(*at);
    ahead.keep_least((last - *at) as f64, other_ahead, (last - other_at) as f64);
    *at = last;
}
