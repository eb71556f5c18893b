//! Chaining to the real functions, and hiding the exports that have none.
//!
//! `dlsym(RTLD_NEXT)` misses libraries that were loaded privately, as Python loads MPI, and `dlopen` is not
//! safe while the loader relocates. So the probe reads the loaded objects' symbol tables itself.

mod object;
mod versions;

pub use versions::ANY_LIBRARY;

use crate::arch::{ADDRESS_RELOCATIONS, RESOLVER_OFFSET};
use object::Object;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

const GLOBAL_FUNCTION: u8 = 0x12;
const GLOBAL_IFUNC: u8 = 0x1a;

/// Whether the exports' symbols point at their resolvers by now.
static HIDDEN: AtomicBool = AtomicBool::new(false);

/// The real function behind one export, found at its first call.
#[repr(transparent)]
pub struct Next(AtomicUsize);

impl Next {
    #[inline(always)]
    pub fn address(&self, entry: usize) -> usize {
        match self.0.load(Relaxed) {
            0 => self.find(entry),
            address => address,
        }
    }

    #[cold]
    #[inline(never)]
    fn find(&self, entry: usize) -> usize {
        let name = export_name(entry).unwrap_or_default();
        let Some(address) = next_definition(name) else {
            // What the loader would have done without the probe.
            eprintln!("symbol lookup error: undefined symbol: {}", name.to_string_lossy());
            // SAFETY: ends the process.
            unsafe { libc::_exit(127) }
        };
        self.0.store(address, Relaxed);
        address
    }
}

fn probe() -> Option<Object> {
    Object::find_map(|object| is_probe(&object).then_some(object))
}

fn is_probe(object: &Object) -> bool {
    object.span().contains(&(&raw const HIDDEN as usize))
}

fn export_name(entry: usize) -> Option<&'static CStr> {
    let probe = probe()?;
    let address = entry + if HIDDEN.load(Relaxed) { RESOLVER_OFFSET } else { 0 };
    let symbol = probe.defined().iter().find(|symbol| probe.address(symbol) == address)?;
    Some(probe.name(symbol))
}

/// The first definition of `name` behind the probe.
pub fn next_definition(name: &CStr) -> Option<usize> {
    find_behind(|object| object.lookup(name))
}

fn find_behind<T>(mut find: impl FnMut(Object) -> Option<T>) -> Option<T> {
    let mut behind = false;
    Object::find_map(|object| {
        let found = if behind { find(object) } else { None };
        behind |= is_probe(&object);
        found
    })
}

/// The definition of `name` that everything binds to. The executable may hold a copy of a library's variable.
pub fn first_definition(name: &CStr) -> Option<usize> {
    Object::find_map(|object| object.lookup(name))
}

/// The path and addresses of the first object whose definition of `name` passes `accept`.
pub fn object_defining(name: &CStr, accept: impl Fn(&str) -> bool) -> Option<Range<usize>> {
    Object::find_map(|object| {
        (object.lookup(name).is_some() && accept(&object.path().to_string_lossy())).then(|| object.span())
    })
}

/// Every export's IFUNC resolver: the export itself, or null where the real libraries lack the name.
pub extern "C" fn resolve_export(entry: usize, caller: usize) -> usize {
    let Some(name) = export_name(entry) else { return 0 };
    if next_definition(name).is_some() {
        return entry;
    }
    // Callers of `dlsym` expect a message with a null, and Python crashes without one. Relocations are to leave none.
    if object_defining(c"_r_debug", |path| !path.is_empty()).is_some_and(|loader| !loader.contains(&caller)) {
        // SAFETY: the loader's lock is recursive, and this lookup is bound to fail.
        unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) };
    }
    0
}

/// Makes a name that the real libraries lack look absent, as programs test for with weak symbols or `dlsym`.
///
/// The exports become IFUNCs only now. Linked as such, their resolvers would run before the probe is
/// relocated, whenever one of the job's libraries binds at start-up.
pub fn hide_absent_exports() {
    let Some(probe) = probe() else { return };
    let span = probe.span();
    Object::find_map(|object| {
        for (slot, name) in object.weak_references(&ADDRESS_RELOCATIONS) {
            // SAFETY: the loader has just written this slot.
            if span.contains(&unsafe { slot.read_unaligned() }) && next_definition(name).is_none() {
                // SAFETY: `patch` makes the slot writable.
                object.patch(slot as usize..slot as usize + 8, || unsafe { slot.write_unaligned(0) });
            }
        }
        None::<()>
    });

    let symbols = probe.defined().as_ptr_range();
    let count = probe.defined().len();
    probe.patch(symbols.start as usize..symbols.end as usize, || {
        // SAFETY: `patch` makes the table writable, and constructors run before the program has threads.
        for symbol in unsafe { std::slice::from_raw_parts_mut(symbols.start.cast_mut(), count) } {
            if symbol.st_info == GLOBAL_FUNCTION {
                symbol.st_info = GLOBAL_IFUNC;
                symbol.st_value += RESOLVER_OFFSET as u64;
            }
        }
        HIDDEN.store(true, Relaxed);
    });
}
