//! A call's arguments by the names that the call table gives them.

use crate::arch::Frame;
use tracecap_wire::Function;

/// The argument of `$function` that is called `$name`, if it has one. The position is a constant.
macro_rules! argument {
    ($arguments:expr, $name:literal) => {
        match const { tracecap_wire::Function(ID).argument($name) } {
            Some(index) => Some($arguments.word(index)),
            None => None,
        }
    };
}

/// Calls the real function with the caller's arguments, but for `status` where that is given.
#[inline(always)]
pub fn forward<const ID: u16>(real: usize, frame: Frame, status: Option<usize>) -> usize {
    let word = |index: usize| match status {
        Some(status) if const { Function(ID).argument("status") } == Some(index) => status,
        _ if index < const { Function(ID).arity() } => frame.word(index),
        _ => 0,
    };
    macro_rules! call {
        ($($index:literal)*) => {{
            type Real = unsafe extern "C-unwind" fn($(call!(@word $index)),*) -> usize;
            // SAFETY: MPI's arguments are all integers or pointers, and a function ignores surplus ones.
            unsafe { std::mem::transmute::<usize, Real>(real)($(word($index)),*) }
        }};
        (@word $index:literal) => { usize };
    }
    const { assert!(Function(ID).arity() <= 13) };
    match const { Function(ID).arity() } {
        0..=6 => call!(0 1 2 3 4 5),
        7..=8 => call!(0 1 2 3 4 5 6 7),
        _ => call!(0 1 2 3 4 5 6 7 8 9 10 11 12),
    }
}

/// # Safety
/// `array` holds more than `index` values of type `int`.
#[inline(always)]
pub unsafe fn int_at(array: usize, index: usize) -> i32 {
    // SAFETY: the caller's promise.
    unsafe { (array as *const i32).add(index).read() }
}
