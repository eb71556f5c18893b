//! The Python line behind a call from mpi4py.
//!
//! mpi4py drops the interpreter lock around MPI calls, and taking it back could deadlock the job. A thread's
//! own frames do not change while it is in the call, so they are read in place.

use crate::loader::{first_definition, object_defining};
use crate::writer::Writer;
use std::ffi::{CStr, c_char, c_int};
use std::mem::transmute;
use std::ops::Range;
use std::sync::OnceLock;
use tracecap_wire::record::{NAMED_SITE, SourceLine};

/// Offsets in `PyTypeObject`, which are the same in every version.
const TP_BASICSIZE: usize = 32;
const TP_MEMBERS: usize = 240;

/// Where a frame keeps its place in the bytecode.
#[derive(Clone, Copy)]
enum Position {
    /// An `int` at this offset, in units of so many bytes.
    Index(usize, usize),
    /// A pointer at this offset, into the end of the code object.
    Pointer(usize),
}

/// The offsets that lead from a thread state to its frame, the offset of the frame's code, and its position.
fn layout(minor_version: u32) -> Option<(&'static [usize], usize, Position)> {
    Some(match minor_version {
        8 | 9 => (&[24], 32, Position::Index(104, 1)),
        10 => (&[24], 32, Position::Index(96, 2)),
        11 => (&[56, 8], 32, Position::Pointer(56)),
        12 => (&[56, 0], 0, Position::Pointer(56)),
        13 | 14 => (&[72], 0, Position::Pointer(56)),
        _ => return None,
    })
}

#[repr(C)]
struct MemberDef {
    name: *const c_char,
    kind: c_int,
    offset: usize,
    flags: c_int,
    doc: *const c_char,
}

struct Interpreter {
    mpi4py: Range<usize>,
    to_frame: &'static [usize],
    frame_code: usize,
    position: Position,
    code_type: usize,
    code_name: usize,
    code_file: usize,
    thread_state: unsafe extern "C" fn() -> usize,
    line_of: unsafe extern "C" fn(usize, c_int) -> c_int,
    length_of: unsafe extern "C" fn(usize) -> isize,
    char_of: unsafe extern "C" fn(usize, isize) -> u32,
}

/// # Safety
/// `address` is that of a readable word.
unsafe fn word(address: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { (address as *const usize).read() }
}

impl Interpreter {
    #[allow(clippy::missing_transmute_annotations, reason = "the fields give the types")]
    fn find() -> Option<Self> {
        let mpi4py = object_defining(c"PyInit_MPI", |_| true)?;
        // SAFETY: these are CPython's public functions and type object, with their documented types.
        unsafe {
            let version: unsafe extern "C" fn() -> *const c_char =
                transmute(first_definition(c"Py_GetVersion")?);
            let version =
                CStr::from_ptr(version()).to_str().ok().filter(|text| !text.contains("free-threading"))?;
            let (to_frame, frame_code, position) =
                layout(version.strip_prefix("3.")?.split('.').next()?.parse().ok()?)?;
            let code_type = first_definition(c"PyCode_Type")?;
            let members = word(code_type + TP_MEMBERS) as *const MemberDef;
            let offset_of = |name: &CStr| {
                let mut members = (0..).map(|i| &*members.add(i)).take_while(|member| !member.name.is_null());
                members.find(|member| CStr::from_ptr(member.name) == name).map(|member| member.offset)
            };
            Some(Self {
                mpi4py,
                to_frame,
                frame_code,
                position,
                code_type,
                code_name: offset_of(c"co_name")?,
                code_file: offset_of(c"co_filename")?,
                thread_state: transmute(first_definition(c"PyGILState_GetThisThreadState")?),
                line_of: transmute(first_definition(c"PyCode_Addr2Line")?),
                length_of: transmute(first_definition(c"PyUnicode_GetLength")?),
                char_of: transmute(first_definition(c"PyUnicode_ReadChar")?),
            })
        }
    }

    /// The code object that this thread runs, and the offset in its bytecode.
    fn current(&self) -> Option<(usize, usize)> {
        // SAFETY: the offsets are this version's, each pointer is checked, and the frame is this thread's.
        unsafe {
            let state = Some((self.thread_state)()).filter(|&state| state != 0)?;
            let frame = self
                .to_frame
                .iter()
                .try_fold(state, |at, offset| Some(word(at + offset)).filter(|&to| to != 0))?;
            // From 3.14 the low bits are a tag.
            let code = Some(word(frame + self.frame_code) & !7)
                .filter(|&code| code != 0 && word(code + 8) == self.code_type)?;
            let offset = match self.position {
                Position::Index(at, unit) => {
                    usize::try_from(((frame + at) as *const c_int).read()).ok()? * unit
                }
                Position::Pointer(at) => {
                    word(frame + at).checked_sub(code + word(self.code_type + TP_BASICSIZE))?
                }
            };
            Some((code, offset))
        }
    }

    /// # Safety
    /// `string` is a live `str`.
    unsafe fn text(&self, string: usize) -> String {
        // SAFETY: the caller's promise; both functions only read the object.
        unsafe {
            (0..(self.length_of)(string)).filter_map(|i| char::from_u32((self.char_of)(string, i))).collect()
        }
    }
}

/// One thread's view of the interpreter, with the sites that it has already described.
pub struct PythonSites {
    mpi4py: Range<usize>,
    interpreter: Option<&'static Interpreter>,
    described: [u64; 256],
}

impl PythonSites {
    pub fn new() -> Self {
        static INTERPRETER: OnceLock<Option<Interpreter>> = OnceLock::new();
        let interpreter = INTERPRETER.get_or_init(Interpreter::find).as_ref();
        Self {
            mpi4py: interpreter.map_or(0..0, |python| python.mpi4py.clone()),
            interpreter,
            described: [0; 256],
        }
    }

    /// The call site for a return address: the Python line where that is in mpi4py, else the address.
    #[inline(always)]
    pub fn site(&mut self, address: usize, writer: &mut Writer) -> u64 {
        if self.mpi4py.contains(&address) {
            self.line(writer).unwrap_or(address as u64)
        } else {
            address as u64
        }
    }

    #[inline(never)]
    fn line(&mut self, writer: &mut Writer) -> Option<u64> {
        let python = self.interpreter?;
        let (code, offset) = python.current()?;
        // SAFETY: the running frame keeps its code object, and that keeps both strings.
        let (name, file) = unsafe { (word(code + python.code_name), word(code + python.code_file)) };
        // The strings tell apart code objects that come to lie at one address.
        let mix =
            |hash: u64, part: usize| (hash.rotate_left(23) ^ part as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let site = [code, name, file, offset].into_iter().fold(0, mix) | NAMED_SITE;
        let slot = &mut self.described[usize::from((site >> 48) as u8)];
        if *slot != site {
            // SAFETY: as above; finding a line only reads the code object.
            let (line, text) = unsafe {
                (
                    (python.line_of)(code, offset as c_int),
                    format!("{}\0{}", python.text(name), python.text(file)),
                )
            };
            let record = SourceLine { line: line.max(0) as u32, site, ..Default::default() };
            if writer.push_with_text(&record, text.as_bytes()) {
                *slot = site;
            }
        }
        Some(site)
    }
}
