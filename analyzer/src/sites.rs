//! The places that calls are made from, numbered, with the time spent at each.

use crate::scope::Focus;
use crate::words::{SIZE_CLASSES, size_class, size_index};
use foldhash::HashMap;
use std::ops::Range;
use tracecap_schemas::Text;
use tracecap_schemas::calls::{Call, Outcome};
use tracecap_wire::{Action, Form, Function};

pub type SiteId = u32;

/// One MPI function as called from one place.
#[derive(Clone)]
pub struct Site {
    /// None for a function that a later release added.
    pub function: Option<Function>,
    /// The function's, at hand for each call.
    pub kind: Option<(Action, Form)>,
    pub polls: bool,
    pub name: Text,
    pub place: Text,
    pub calls: i64,
    pub time_ns: f64,
    /// The most bytes of a call that returned.
    pub largest_done: Option<i64>,
    /// The time of calls that have a size, by its class.
    pub by_size: [f64; SIZE_CLASSES],
}

impl Site {
    /// `focus` is None where it leaves the caller out.
    #[inline]
    pub fn count(&mut self, call: &Call, span: Range<i64>, focus: Option<&Focus>) {
        if let Some(focus) = focus {
            if !focus.is_narrowed || focus.span.contains(&span.start) {
                self.calls += i64::from(call.calls);
            }
            let ns = focus.overlap(span.start, span.end);
            self.time_ns += ns;
            call.bytes.into_iter().for_each(|bytes| self.by_size[size_index(bytes)] += ns);
        }
        if call.outcome == Outcome::Done {
            self.largest_done = self.largest_done.max(call.bytes);
        }
    }

    pub fn sizes(&self) -> impl Iterator<Item = (String, f64)> {
        self.by_size
            .into_iter()
            .enumerate()
            .filter(|(_, ns)| *ns > 0.0)
            .map(|(class, ns)| (size_class(class), ns))
    }

    /// As `MPI_Allreduce at cg.f90:212`. An offset says little, so it keeps the caller's name.
    pub fn label(&self) -> String {
        format!("{} {}", self.name, self.whence())
    }

    pub fn whence(&self) -> String {
        match self.place.rsplit_once(" at ") {
            Some((caller, place)) if place.contains("+0x") => format!("from {caller}"),
            Some((_, place)) => format!("at {place}"),
            None => format!("at {}", self.place),
        }
    }

    pub fn action(&self) -> Option<Action> {
        self.kind.map(|(action, _)| action)
    }
}

pub struct Sites {
    pub all: Vec<Site>,
    ids: HashMap<(Text, Text), SiteId>,
    functions: HashMap<String, Function>,
}

impl Sites {
    pub fn new() -> Self {
        let functions = Function::all().map(|function| (function.name(), function)).collect();
        Self { all: Vec::new(), ids: HashMap::default(), functions }
    }

    pub fn id(&mut self, name: &str, place: &str) -> SiteId {
        *self.ids.entry((name.into(), place.into())).or_insert_with_key(|(name, place)| {
            let function = self.functions.get(&**name).copied();
            self.all.push(Site {
                function,
                kind: function.map(|function| (function.action(), function.form())),
                polls: function.is_some_and(Function::polls),
                name: name.clone(),
                place: place.clone(),
                calls: 0,
                time_ns: 0.0,
                largest_done: None,
                by_size: [0.0; _],
            });
            self.all.len() as SiteId - 1
        })
    }
}

impl std::ops::Index<SiteId> for Sites {
    type Output = Site;

    fn index(&self, id: SiteId) -> &Site {
        &self.all[id as usize]
    }
}
