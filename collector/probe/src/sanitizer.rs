//! Lets programs with AddressSanitizer run. It refuses to start behind a preloaded library that might replace
//! `malloc`, and the probe does not.

extern "C" fn default_options() -> *const std::ffi::c_char {
    c"verify_asan_link_order=0".as_ptr()
}

wrap!(__asan_default_options, default_options);
