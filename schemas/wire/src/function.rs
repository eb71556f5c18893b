//! The vocabulary of the call table, and the functions that each of its rows stands for.

use crate::table::ROWS;

/// What a call does, as far as tracing and matching care.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Init,
    Finalize,
    Abort,
    Send,
    /// A send that cannot complete before its receive is posted.
    SyncSend,
    Recv,
    SendRecv,
    /// Looks at a message and leaves it queued.
    Probe,
    /// Takes a message off the queue, for a `MatchedRecv` to receive.
    MatchedProbe,
    MatchedRecv,
    /// Starts persistent requests.
    Start,
    Complete(Completes),
    FreeRequest,
    Collective(Pattern, Volume),
    /// Makes a communicator, window or file from `comm`.
    Create(Pattern, Members),
    /// Frees a communicator, window or file.
    Free,
    /// Timed and sized, but matched with nothing.
    Unmatched,
    /// Not recorded: it only empties the probe's cache of type sizes.
    FreeType,
}

/// Which of its requests a wait or test completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completes {
    All,
    Any,
    Some,
}

/// Whom a member of a collective cannot finish without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    All,
    FromRoot,
    ToRoot,
    /// The ranks below it.
    Prefix,
    Neighbours,
    /// Nobody for certain; it depends on the library.
    Loose,
    /// Not collective over `comm` at all.
    Local,
}

/// How `count` and `type` add up to a call's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Volume {
    /// This rank's own block.
    Block,
    /// A block for each peer.
    PerPeer,
}

/// Where the members of a new communicator, window or file come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Members {
    SameAsParent,
    Queried,
    /// Queried, and the members do not share one parent.
    Joined,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Blocking,
    Immediate,
    Persistent,
}

/// One row of the call table: a blocking function and the forms that derive from it.
#[derive(Debug)]
pub struct Row {
    pub(crate) name: &'static str,
    pub(crate) action: Action,
    pub(crate) signature: &'static str,
    pub(crate) immediate: Option<&'static str>,
    pub(crate) persistent: bool,
    pub(crate) large: bool,
}

impl Row {
    pub(crate) const fn new(name: &'static str, action: Action, signature: &'static str) -> Self {
        Self { name, action, signature, immediate: None, persistent: false, large: false }
    }

    /// Adds the form that returns a request in place of any status.
    pub(crate) const fn immediate(self, name: &'static str) -> Self {
        Self { immediate: Some(name), ..self }
    }

    /// Adds the `_init` form.
    pub(crate) const fn persistent(self) -> Self {
        Self { persistent: true, ..self }
    }

    /// Adds a `_c` twin of every form.
    pub(crate) const fn large(self) -> Self {
        Self { large: true, ..self }
    }
}

const FORMS: [Form; 3] = [Form::Blocking, Form::Immediate, Form::Persistent];
const IDS_PER_ROW: usize = 2 * FORMS.len();

/// A traced MPI function, such as `MPI_Iallreduce_c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function(pub u16);

impl Function {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..(ROWS.len() * IDS_PER_ROW) as u16).filter_map(Self::from_id)
    }

    #[inline]
    pub fn from_id(id: u16) -> Option<Self> {
        let (function, row) = (Self(id), ROWS.get(id as usize / IDS_PER_ROW)?);
        let has_form = match function.form() {
            Form::Blocking => true,
            Form::Immediate => row.immediate.is_some(),
            Form::Persistent => row.persistent,
        };
        (has_form && (row.large || !function.is_large())).then_some(function)
    }

    #[inline]
    const fn row(self) -> &'static Row {
        &ROWS[self.0 as usize / IDS_PER_ROW]
    }

    #[inline]
    pub const fn action(self) -> Action {
        self.row().action
    }

    #[inline]
    pub const fn form(self) -> Form {
        FORMS[self.0 as usize % IDS_PER_ROW / 2]
    }

    /// Whether its counts are 64 bits wide.
    #[inline]
    pub const fn is_large(self) -> bool {
        self.0 % 2 == 1
    }

    /// Whether the two differ at most in the width of their counts.
    #[inline]
    pub const fn is_like(self, other: Self) -> bool {
        self.0 | 1 == other.0 | 1
    }

    /// Whether it has a count for each member.
    pub const fn is_varying(self) -> bool {
        self.argument("counts").is_some() || self.argument("counts2").is_some()
    }

    /// Whether it returns at once, with or without a result.
    pub const fn polls(self) -> bool {
        self.argument("flag").is_some() || self.argument("polled_outcount").is_some()
    }

    pub fn name(self) -> String {
        let row = self.row();
        let (stem, suffix) = match (self.form(), row.immediate) {
            (Form::Immediate, Some(name)) => (name, ""),
            (Form::Persistent, _) => (row.name, "_init"),
            _ => (row.name, ""),
        };
        format!("MPI_{stem}{suffix}{}", if self.is_large() { "_c" } else { "" })
    }

    pub const fn arity(self) -> usize {
        let (found, words) = position(self.row().signature, "status");
        let kept = words - found.is_some() as usize;
        match (self.form(), self.action()) {
            (Form::Blocking, _) => words,
            // Persistent collectives also take an info.
            (Form::Persistent, Action::Collective(..)) => kept + 2,
            _ => kept + 1,
        }
    }

    /// The position of the argument that the table calls `name`.
    pub const fn argument(self, name: &str) -> Option<usize> {
        let blocking = matches!(self.form(), Form::Blocking);
        if !blocking && position(name, "new_request").0.is_some() {
            Some(self.arity() - 1)
        } else if !blocking && position(name, "status").0.is_some() {
            None
        } else {
            position(self.row().signature, name).0
        }
    }
}

/// Where `word` stands in a space-separated list, and the list's length.
const fn position(list: &str, word: &str) -> (Option<usize>, usize) {
    let (list, word) = (list.as_bytes(), word.as_bytes());
    let (mut at, mut words, mut found) = (0, 0, None);
    while at < list.len() {
        let (start, mut equal) = (at, true);
        while at < list.len() && list[at] != b' ' {
            equal &= at - start < word.len() && word[at - start] == list[at];
            at += 1;
        }
        if equal && at - start == word.len() {
            found = Some(words);
        }
        words += 1;
        at += 1;
    }
    (found, words)
}
