//! Which version of a function each caller is to get.
//!
//! The probe's exports have no versions, so they catch callers of every one. A library's old versions take other
//! structures, so those callers get the one that they were linked with, untraced.

use super::object::Object;
use super::{Next, export_name, find_behind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// For functions whose arguments the probe does not read.
pub const ANY_LIBRARY: &str = "";

/// Recent callers that want the current version of the library that we know.
static ORDINARY: [AtomicUsize; 512] = [const { AtomicUsize::new(0) }; _];

impl Next {
    /// The function for this caller, and whether it is the current one of `library`.
    #[inline(always)]
    pub fn for_caller(&self, entry: usize, caller: usize, library: &str) -> (usize, bool) {
        let current = self.address(entry);
        let key = caller ^ entry.rotate_left(32);
        let slot = &ORDINARY[(caller ^ entry >> 6) % ORDINARY.len()];
        // The socket functions have one version each.
        if library == "libc" || slot.load(Relaxed) == key {
            return (current, true);
        }
        let (real, is_known) = look_up(entry, caller, library).unwrap_or((current, false));
        if is_known && real == current {
            slot.store(key, Relaxed);
        }
        (real, is_known && real == current)
    }
}

#[cold]
fn look_up(entry: usize, caller: usize, library: &str) -> Option<(usize, bool)> {
    let name = export_name(entry)?;
    let wanted =
        Object::find_map(|object| object.span().contains(&caller).then(|| object.wanted_version(name)))
            .flatten();
    let found = |object: &Object, real| {
        (
            real,
            library == ANY_LIBRARY
                || object.soname().is_some_and(|soname| soname.to_bytes() == library.as_bytes()),
        )
    };
    // Two releases of a library may be loaded side by side.
    wanted
        .and_then(|version| find_behind(|object| Some(found(&object, object.lookup_version(name, version)?))))
        .or_else(|| find_behind(|object| Some(found(&object, object.lookup(name)?))))
}
