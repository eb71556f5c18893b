//! Turns the call table into the probe's list of exports.

use std::{env, fmt::Write, fs, path::Path};
use tracecap_wire::{Action, Function};

/// How `mpif.h`, `use mpi` and `mpi_f08` spell a function.
fn fortran_names(function: Function) -> Vec<String> {
    let name = function.name().to_lowercase();
    let (stem, suffixes): (_, &[_]) = match name.strip_suffix("_c") {
        Some(stem) => (stem, &["_f08_large_", "_f08ts_large_"]),
        None if name.starts_with("mpi_win_allocate") => (&name, &["_", "__", "_f08_", "_cptr_"]),
        None => (&name, &["_", "__", "_f08_", "_f08ts_"]),
    };
    suffixes.iter().map(|suffix| format!("{stem}{suffix}")).collect()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut exports = String::new();
    for function in Function::all() {
        let (id, name) = (function.0, function.name());
        for name in [format!("P{name}"), name] {
            writeln!(exports, "wrap!({name}, crate::mpi::call::<{id}>);")?;
        }
        if function.action() != Action::FreeType {
            for name in fortran_names(function) {
                writeln!(exports, "precede!({name}, crate::mpi::fortran_call::<{id}>);")?;
            }
        }
    }
    fs::write(Path::new(&env::var("OUT_DIR")?).join("exports.rs"), exports)?;
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
