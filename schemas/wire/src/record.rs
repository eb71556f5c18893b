//! The records in a ring. Each is a run of 64-bit words, and its first word holds its kind and length.

/// The longest record, in words.
pub const MAX_WORDS: usize = 255;

pub const ANY: i32 = -1;
/// No peer or tag: the call has none, or it is `MPI_PROC_NULL`.
pub const NONE: i32 = i32::MIN;
/// `MPI_ROOT`: the caller itself is the root, on an intercommunicator.
pub const SELF_ROOT: i32 = -2;
/// No size: the call has none, or the MPI library is unknown.
pub const NO_BYTES: u64 = u64::MAX;
/// Marks a call site that a [`SourceLine`] explains, and is no address.
pub const NAMED_SITE: u64 = 1 << 63;

/// A fixed-size record, or the fixed start of one that ends in text.
///
/// # Safety
/// Implementors are `repr(C)`, hold only integers, have no padding and are a whole number of words.
pub unsafe trait Record: Copy {
    const KIND: u8;
    const WORDS: usize = size_of::<Self>() / 8;

    fn words(&self) -> &[u64] {
        // SAFETY: the trait's contract.
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), Self::WORDS) }
    }

    fn from_words(words: &[u64]) -> Option<Self> {
        // SAFETY: the length is checked, and by the trait's contract any bits are a value.
        (words.len() >= Self::WORDS).then(|| unsafe { words.as_ptr().cast::<Self>().read() })
    }
}

/// The first two bytes of every record. The ring fills them in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Head {
    pub kind: u8,
    pub words: u8,
}

impl Head {
    pub fn of(first_word: u64) -> Self {
        Self { kind: first_word as u8, words: (first_word >> 8) as u8 }
    }

    pub fn stamp(self, first_word: u64) -> u64 {
        first_word & !0xffff | u64::from(self.kind) | u64::from(self.words) << 8
    }
}

/// The text after a record's fixed fields.
pub fn trailing_text<R: Record>(words: &[u64]) -> String {
    let bytes: Vec<u8> = words.iter().skip(R::WORDS).flat_map(|word| word.to_le_bytes()).collect();
    String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned()
}

macro_rules! records {
    ($($(#[$doc:meta])* $name:ident = $kind:literal { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[repr(C, align(8))]
        pub struct $name {
            pub head: Head,
            $($(#[$field_doc])* pub $field: $type,)*
        }
        const _: () = assert!(size_of::<$name>() == 2 $(+ size_of::<$type>())*, "padding");
        // SAFETY: the fields are integers, and the assertion above rules out padding.
        unsafe impl Record for $name {
            const KIND: u8 = $kind;
        }
    )*};
}

records! {
    /// One call, or a run of polls that found nothing.
    Call = 1 {
        function: u16,
        /// [`Call::EMPTY_POLLS`] or [`Call::FAILED`] or neither, and below them a count: of the polls, or
        /// else of the [`Part`]s just before this record.
        flags_and_count: u32,
        site: u64,
        comm: u64,
        peer: i32,
        tag: i32,
        bytes: u64,
        request: u64,
        start: u64,
        end: u64,
    }
    /// A request that the next call acted on, or the receiving half of a send-receive.
    Part = 2 {
        cancelled: u16,
        source: i32,
        tag: i32,
        unused: u32,
        request: u64,
        bytes: u64,
    }
    /// World ranks in arithmetic progression, for the next [`Communicator`].
    Ranks = 3 {
        /// [`Ranks::LOCAL`], [`Ranks::REMOTE`] or [`Ranks::SOURCES`].
        list: u16,
        first: i32,
        stride: i32,
        count: u32,
    }
    /// A new communicator, window or file. With no [`Ranks`] before it, it has its parent's members.
    Communicator = 4 {
        unused: [u16; 3],
        handle: u64,
        parent: u64,
        time: u64,
    }
    /// MPI is initialised. Its version follows as text.
    World = 5 {
        /// 0 where the library's ABI is unknown, and with it all the other fields.
        known: u16,
        unused: u32,
        rank: i32,
        size: i32,
        world_handle: u64,
        self_handle: u64,
    }
    /// A call site in interpreted code. Its function and file follow as text, with a NUL between.
    SourceLine = 6 {
        unused: u16,
        line: u32,
        site: u64,
    }
    /// The thread lost time or changed its CPU within one call, or one gap between calls.
    Lapse = 7 {
        /// [`Lapse::PREEMPTED`] and [`Lapse::BLOCKED`].
        switches: u16,
        cpu: u32,
        start: u64,
        end: u64,
        off_cpu_ns: u64,
    }
    /// Something that happened below MPI. [`What`](crate::transport::What) says what the fields mean.
    Transport = 8 {
        what: u16,
        tid: i32,
        start: u64,
        end: u64,
        caller: u64,
        object: u64,
        other: u64,
        value: u64,
        /// The MPI call that the thread was in; none where the site is zero.
        mpi_site: u64,
        mpi_bytes: u64,
        mpi_function: u16,
        unused: [u16; 3],
        error: i32,
        local: crate::transport::Address,
        remote: crate::transport::Address,
    }
}

impl Call {
    pub const EMPTY_POLLS: u32 = 1 << 31;
    pub const FAILED: u32 = 1 << 30;
    pub const COUNT: u32 = Self::FAILED - 1;
}

impl Ranks {
    pub const LOCAL: u16 = 0;
    pub const REMOTE: u16 = 1;
    /// The neighbours that send to this rank, as ranks of the new communicator.
    pub const SOURCES: u16 = 2;
}

impl Lapse {
    pub const PREEMPTED: u16 = 1;
    pub const BLOCKED: u16 = 2;
}
